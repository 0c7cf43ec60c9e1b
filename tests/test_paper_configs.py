"""The paper's configs, from made-up raw files to a restored checkpoint, on four devices."""

import json
import zipfile

import pytest

from tests import made_up
from tests.exported import assert_exports_match
from tests.processes import thct
from tests.tiny import metrics_of
from thct_jax.config import load_config, override
from thct_jax.data.records import open_dataset
from thct_jax.evaluation.evaluate import evaluate
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import Run
from thct_jax.tfds_builders.prepare import prepare
from thct_jax.training.loop import train

pytestmark = pytest.mark.slow


# NTU's model trains at full size. The others differ from it in sizes that test_model.py checks.
NARROW = {
    "model.transformer.embedding_width": 8,
    "model.transformer.widths": (8,),
    "model.cnn.width": 8,
}
# One gentle step on all four clips, so that the norms' statistics fit them. A barely trained
# model of this depth magnifies any misfit into logits that float32 cannot hold to 1e-4.
SETTLED = {"augment.rotation": 0.0, "schedule.learning_rate": 1e-7}


@pytest.fixture(autouse=True)
def _own_data(tmp_path, monkeypatch):
    """Other tests expect the benchmarks not to be prepared."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))


def train_and_restore(dataset, configs, folder, **options):
    getattr(made_up, f"write_{dataset}")(folder / "raw", **options)
    prepare(dataset, [folder / "raw"])
    for name in configs:
        config, run = load_config(name), folder / name
        override(
            config, {"batch_size": 4, "epochs": 1} | (SETTLED if name == "ntu_xsub" else NARROW)
        )
        if name != configs[0]:  # Only their clips or classes differ, so spare the time.
            config.model.streams = ("cnn",)
        trained = train(config, run)
        assert not trained["complete_data"] and trained["caveats"][0].startswith("Incomplete")
        (run / "metrics.json").unlink()
        assert evaluate(run)[0] == metrics_of(run) == trained
    return [folder / name for name in configs]


def submitted(runs, name, folder):
    thct("submit", *runs, f"--out={folder / 'answer.zip'}", devices=4)
    return json.loads(zipfile.ZipFile(folder / "answer.zip").read(name))


def test_ntu(tmp_path):
    names = [name for name in made_up.NTU_NAMES if name.startswith(("S001C001", "S018C001"))]
    xsub, _ = train_and_restore("ntu", ["ntu_xsub", "ntu_xset"], tmp_path, names=names)
    clips = open_dataset("ntu").splits["train"].poses(range(2))
    assert_exports_match(xsub, tmp_path, Run.open(xsub).preprocessing(list(clips)))


def test_h2o(tmp_path):
    runs = train_and_restore("h2o", ["h2o"], tmp_path)
    assert "thct submit" in thct("eval", *runs, "--split=test", status=1)[1]
    answers = submitted(runs, "action_labels.json", tmp_path)
    assert list(answers) == ["modality", *map(str, range(1, 9))]


def test_the_fast_recipe_keeps_the_roles_of_hands_and_an_object(tmp_path):
    (run,) = train_and_restore("h2o", ["h2o_fast"], tmp_path)
    augment = Run.open(run).config.augment
    assert not (augment.shuffle_entities or augment.mirror)


def test_assembly101(tmp_path):
    configs = ["assembly101", "assembly101_verb", "assembly101_object"]
    counts = made_up.ASSEMBLY101_COUNTS | {"test": 6}
    runs = train_and_restore("assembly101", configs, tmp_path, counts=counts)
    assert (metrics_of(runs[0])["split"], metrics_of(runs[0])["num_clips"]) == ("test", 5)
    first = submitted(runs, "preds.json", tmp_path)["results"]["0"]
    assert {task: len(first[task]) for task in first} == {"action": 1380, "verb": 24, "object": 90}
    assert sum(first["verb"]) == pytest.approx(1)


def test_the_cnn_stream_is_stable_at_the_papers_rate(tmp_path, optimised):
    made_up.write_ntu(tmp_path / "raw")
    prepare("ntu", [tmp_path / "raw"], "made_up")
    keys = ["data.name=made_up", "batch_size=8", "epochs=12", "model.streams=cnn"]
    thct("--config=ntu_xsub", f"--workdir={tmp_path}", *(f"--config.{key}" for key in keys))
    losses = [row["train/loss"] for row in read_checkpoint(tmp_path).history["epochs"]]
    assert max(losses) < 2 * losses[0] and losses[-1] < losses[0]

"""A command removes or replaces only what this product wrote."""

import errno
import json
import shutil
import zipfile

import numpy as np
import pytest

from tests.test_golden import import_golden
from tests.tiny import metrics_of, tiny_config
from thct_jax.commands.training import demo
from thct_jax.data.synthetic import write_demo_clips
from thct_jax.errors import UserError
from thct_jax.evaluation.evaluate import evaluate
from thct_jax.evaluation.scores import Scores
from thct_jax.evaluation.submission import is_submission, submit, write_h2o_submission
from thct_jax.inference.export import export
from thct_jax.training.crossval import crossval
from thct_jax.training.loop import train

MINE = '{"top1": "my own notes"}'


def write_mine(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(MINE)


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path: path.read_bytes() for path in files if path.stat().st_size}


def assert_refused(folder, command, message="Move it away|another --workdir"):
    before = contents(folder)
    with pytest.raises(UserError, match=message):
        command()
    assert contents(folder) == before


@pytest.mark.parametrize(
    "name", ["report.html", "scores.npz", "metrics.json", "checkpoints/1/weights", ".lock"]
)
def test_a_new_run_takes_no_name_that_is_in_use(tiny_raw, tmp_path, name):
    write_mine(tmp_path, name)
    assert_refused(tmp_path, lambda: train(tiny_config(), tmp_path))


def test_nor_does_an_import_or_a_cross_validation(tiny_raw, tmp_path):
    write_mine(tmp_path, "imported/report.html", "crossval/metrics.json")
    with pytest.raises(UserError, match=r"already holds report\.html"):
        import_golden("padded", tmp_path)
    assert_refused(tmp_path, lambda: crossval(tiny_config(), tmp_path / "crossval", [0]))


@pytest.mark.parametrize("name", ["report.html", "scores.npz", "metrics.json", "predictions.csv"])
def test_a_file_put_in_the_place_of_a_result_stays(run, name):
    write_mine(run, name, f"evaluations/train/{name}")
    assert_refused(run, lambda: train(tiny_config(epochs=13), run))
    assert_refused(run, lambda: evaluate(run))
    assert_refused(run, lambda: evaluate(run, "train"))


def test_training_and_training_on_leave_everything_else(tiny_raw, tmp_path):
    write_mine(tmp_path, "evaluations/interviews/1.txt", "events.out.tfevents.1.laptop")
    train(tiny_config(epochs=1), tmp_path)
    write_mine(tmp_path, "checkpoints/0/first.txt", "checkpoints/best/weights")
    _, folder = evaluate(tmp_path, "train")
    kept = {path: data for path, data in contents(tmp_path).items() if data == MINE.encode()}
    kept |= contents(folder)

    train(tiny_config(epochs=4, checkpoint_every_seconds=0), tmp_path)
    assert len(kept) == 8 and kept.items() <= contents(tmp_path).items()
    assert (metrics_of(folder)["epoch"], metrics_of(tmp_path)["epoch"]) == (1, 4)
    assert len(list(tmp_path.glob("events.*"))) == 2


def test_a_read_only_run_is_evaluated(run, tiny_run, tmp_path, monkeypatch):
    def refuse(_, path):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    before = contents(run)
    assert evaluate(run, out=tmp_path / "out") == (metrics_of(tiny_run), tmp_path / "out")
    assert (tmp_path / "out/report.html").exists()
    assert_refused(run, lambda: evaluate(tiny_run, "train", out=run), "is a run")
    monkeypatch.setattr(Scores, "save", refuse)  # Permissions would not stop root.
    assert evaluate(run) == (metrics_of(tiny_run), None)
    assert contents(run) == before


@pytest.mark.parametrize("form", ["onnx", "stablehlo"])
@pytest.mark.parametrize("out", ["take1", "take1.json", "run/run", "run/scores.npz", "run"])
def test_an_export_replaces_no_other_file(run, tmp_path, form, out):
    write_mine(tmp_path, "take1.json")
    assert_refused(tmp_path, lambda: export(run, form, tmp_path / out))


def test_a_submission_replaces_only_a_submission(tmp_path):
    scores = Scores(["1"], np.array([-1]), [*map(str, range(36))], np.zeros((1, 36)), {})
    write_h2o_submission(tmp_path / "ours.zip", scores)
    assert is_submission(tmp_path / "ours.zip")
    with zipfile.ZipFile(tmp_path / "answer.zip", "w") as archive:
        archive.writestr("action_labels.json", json.dumps({"modality": "hand+obj", "1": 7}))
    assert_refused(tmp_path, lambda: submit([], tmp_path / "answer.zip"))


def test_demo_clips_replace_only_themselves(tmp_path):
    def write():
        write_demo_clips(tmp_path / "raw", train=1, test=1, alone=True)

    write()
    write_mine(tmp_path, "raw/.DS_Store")
    write()
    kick = tmp_path / "raw/test/kick/000.npy"
    np.save(kick, np.load(kick) + 0.01)
    assert_refused(tmp_path, write, "kick/000.npy exists")

    shutil.rmtree(tmp_path / "raw")
    write_mine(tmp_path, "raw/wave/mine.csv")
    assert_refused(tmp_path, lambda: demo(tmp_path, None), "mine.csv exists")

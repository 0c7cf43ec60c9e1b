"""No result looks better than it is without saying so."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.pose_files import write_npy
from tests.prepared import write_few_sbu_clips
from tests.test_golden import import_golden
from tests.tiny import TINY, metrics_of, tiny_config, write_tiny_clips
from thct_jax.commands.training import train as train_command
from thct_jax.config import load_config
from thct_jax.errors import UserError
from thct_jax.evaluation import evaluate as evaluation
from thct_jax.evaluation.evaluate import dataset_for, evaluate
from thct_jax.evaluation.results import caveats_on
from thct_jax.runs import ista
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import Run
from thct_jax.runs.workdir import default_workdir
from thct_jax.skeletons import SBU, Layout
from thct_jax.tfds_builders.prepare import prepare
from thct_jax.training.loop import train


def on_fold(fold, **changes):
    return tiny_config(**{"epochs": 1, "data.name": "few", "data.fold": fold} | changes)


def leaks(metrics):
    return [caveat for caveat in metrics["caveats"] if "too good" in caveat]


@pytest.fixture(scope="module")
def fold_2(few_sbu_clips, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fold_2")
    train(on_fold(2), folder)
    return folder


def test_two_lengths_never_share_a_default_folder(tiny_run, tmp_path, monkeypatch):
    packaged, trial = load_config("sbu_fast"), load_config("sbu_fast")
    trial.epochs = 10
    assert default_workdir("sbu_fast", packaged) == Path("runs/sbu_fast")
    assert default_workdir("sbu_fast", trial) != Path("runs/sbu_fast")
    assert len({default_workdir("custom", tiny_config(epochs=n)) for n in (10, 600)}) == 2

    # As after a trial under release 0.1, or after a run there was extended by name.
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_run, default_workdir("custom", tiny_config(epochs=600)))
    with pytest.raises(UserError, match="holds a run of 12 epochs, not 600"):
        train_command("custom", TINY | {"epochs": 600}, None, None)


@pytest.mark.parametrize("validation", [False, True])
def test_the_test_split_is_scored_once(tmp_path, monkeypatch, capsys, validation):
    raw, data = write_tiny_clips(tmp_path / "raw"), str(tmp_path / "data")
    if validation:
        (write_tiny_clips(tmp_path / "more", seed=1, train=0) / "test").rename(raw / "val")
    prepare("poses", [raw], "tiny", data, skeleton="sbu")
    scored, score_split = [], evaluation.score_split
    monkeypatch.setattr(
        evaluation, "score_split", lambda *a: scored.append(a[2].name) or score_split(*a)
    )
    train(tiny_config(), tmp_path / "run", data)

    assert scored == ["validation"] * 3 * validation + ["test"]
    last = read_checkpoint(tmp_path / "run").history["epochs"][-1]
    assert ("validation/top1" in last) == validation and "test/top1" not in last
    assert "test/top1" not in capsys.readouterr().err


def test_fine_tuning_says_when_its_source_saw_the_test_clips(fold_2, tmp_path):
    assert not leaks(metrics_of(fold_2))
    assert not leaks(train(on_fold(2, init_from=str(fold_2)), tmp_path / "same"))
    # Through a run in between, and after that one is gone.
    (leak,) = leaks(train(on_fold(0, init_from=str(tmp_path / "same")), tmp_path / "other"))
    assert "2 of these 2 clips were training clips" in leak
    shutil.rmtree(tmp_path / "same")
    assert leaks(evaluate(tmp_path / "other")[0]) == [leak]


def test_a_clip_is_recognised_under_another_name(run, tiny_raw, tmp_path):
    raw = write_tiny_clips(tmp_path / "raw", seed=1)
    trained_on = next(tiny_raw.glob("train/*/0.npy"))
    shutil.copy(trained_on, raw / "test" / trained_on.parent.name / "4.npy")
    prepare("poses", [raw], "renamed", skeleton="sbu")
    assert "1 of these 15 clips" in leaks(evaluate(run, data="renamed")[0])[0]
    assert "36 of these 36 clips" in leaks(evaluate(run, "train")[0])[0]


def test_other_data_keeps_the_runs_fold(fold_2, tmp_path):
    prepare("sbu", [write_few_sbu_clips(tmp_path / "raw", seed=1)], "retakes")
    run = Run.open(fold_2)
    test = dataset_for(run, "retakes", "", None).splits["test"]
    assert {clip_id[:6] for clip_id in test.ids} == {"s01s03"}
    # Other takes of a pair that it was trained on.
    tuning = dataset_for(run, "retakes", "tuning", None)
    assert "2 of these 2" in caveats_on(run, tuning, tuning.splits["validation"], 1)[-1]


def test_a_source_without_a_record_is_judged_by_its_data_or_else_doubted(fold_2, tmp_path):
    source = Run.open(shutil.copytree(fold_2, tmp_path / "source"))
    arguments = source.folder, source.config, source.classes, source.layout, source.typical
    Run(*arguments, source.fingerprint).save()  # As in format 1.
    (leak,) = leaks(train(on_fold(0, init_from=str(source.folder)), tmp_path / "known"))
    assert "2 of these 2" in leak
    Run(*arguments, "of data that is gone").save()
    (leak,) = leaks(train(on_fold(0, init_from=str(source.folder)), tmp_path / "unknown"))
    assert "not known here" in leak


@pytest.mark.parametrize(("folder", "name"), [("Clean", "sbu"), ("Noisy", "sbu_noisy")])
def test_an_import_knows_its_variant_of_sbu_and_the_fold_it_was_trained_for(tmp_path, folder, name):
    import_golden("padded", tmp_path)
    settings = yaml.safe_load((tmp_path / "ista.yaml").read_text())
    settings["model_args"] |= {"num_persons": 2, "num_joints": 15, "num_classes": 8}
    settings["train_feeder_args"] = {"data_path": f"data/sbu/{folder}", "fold": 2}
    settings["test_feeder_args"] = {"data_path": f"data/sbu/{folder}", "fold": 0}
    keys, _, _ = ista._describe(settings)
    assert (keys["data.name"], keys["data.fold"]) == (name, 2)


def test_other_data_is_matched_by_joint_name(run, tiny_raw, tmp_path):
    for path in tiny_raw.rglob("*.npy"):
        write_npy(tmp_path / "raw" / path.relative_to(tiny_raw), np.load(path)[:, :, ::-1])
    prepare("poses", [tmp_path / "raw"], "backwards", str(tmp_path), skeleton="sbu")
    path = tmp_path / "backwards/1.0.0/index.json"
    backwards = dataclasses.replace(SBU, name="mine", joint_names=SBU.joint_names[::-1])
    layout = Layout((backwards, backwards)).to_json()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"layout": layout}))
    metrics, _ = evaluate(run, data="backwards", data_dir=str(tmp_path))
    assert metrics["loss"] == pytest.approx(metrics_of(run)["loss"], rel=1e-5)

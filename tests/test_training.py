"""Runs: what they write, what they refuse, and how they go on."""

import dataclasses
import functools
import json
import shutil
import signal

import jax
import numpy as np
import pytest

import thct_jax
from tests.events import read_events
from tests.processes import thct
from tests.test_golden import import_golden
from tests.tiny import (
    TINY_CLASSES,
    metrics_of,
    still_clips,
    tiny_config,
    tiny_flags,
    write_tiny_clips,
)
from thct_jax.config import check_config, load_config, override
from thct_jax.data.synthetic import CLASSES
from thct_jax.errors import Stopped, UserError
from thct_jax.evaluation.ensemble import ensemble
from thct_jax.evaluation.evaluate import evaluate
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import FORMAT_VERSION, Run
from thct_jax.runs.transfer import inherit, inherited_keys, transfer
from thct_jax.runs.workdir import exclusive
from thct_jax.skeletons import SBU, Layout
from thct_jax.tfds_builders.prepare import prepare
from thct_jax.training import crossval, fitting, loop
from thct_jax.training.choices import choose
from thct_jax.training.loop import train
from thct_jax.training.step import Recipe, steps_per_call


def test_a_run_learns(trained_run):
    history = read_checkpoint(trained_run).history["epochs"]
    assert history[-1]["train/loss"] < 0.6 * history[0]["train/loss"]
    assert metrics_of(trained_run)["top1"] >= 0.9


def test_a_run_describes_itself(tiny_run):
    description = json.loads((tiny_run / "run.json").read_text())
    assert description["classes"] == TINY_CLASSES and description["config"]["epochs"] == 12
    assert description["versions"]["jax"] == jax.__version__
    history = read_checkpoint(tiny_run).history["epochs"]
    metrics = metrics_of(tiny_run)
    assert (metrics["split"], metrics["epoch"], metrics["top5"]) == ("test", 12, 1.0)
    assert metrics["streams"].keys() == {"cnn", "transformer"}

    values = [value for event in read_events(tiny_run) for value in event.summary.value]
    losses = [value.simple_value for value in values if value.tag == "train/loss"]
    assert losses == pytest.approx([row["train/loss"] for row in history])
    (config,) = [value.tensor.string_val[0] for value in values if "config" in value.tag]
    assert b"    data.name = 'tiny'\n" in config


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"batchsize": 4}, "Did you mean 'batch_size'"),
        ({"data.name": "ntu"}, "thct prepare ntu RAW"),
        ({"batch_size": 6}, "multiple of 4, such as 8"),
        ({"batch_size": 64}, "36 training clips"),
    ],
)
def test_a_mistake_gets_one_line_before_any_compilation(tiny_raw, tmp_path, changes, message):
    flags = tiny_flags(tmp_path / "run", **changes)
    _, error = thct(*flags, status=1, devices=4, log_compiles=True)
    assert message in error and error.count("\n") == 1
    assert not (tmp_path / "run").exists()


def test_more_epochs_go_on_and_the_finished_checkpoint_stays(run, tiny_run):
    assert train(tiny_config(), run) == metrics_of(tiny_run)
    metrics = train(tiny_config(epochs=15, checkpoint_every_seconds=0), run)
    assert metrics["epoch"] == 15 and "began as one of 12 epochs" in metrics["caveats"][-1]
    before, after = (read_checkpoint(folder).history["epochs"] for folder in (tiny_run, run))
    assert after[:12] == before
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == ["48", "56", "60"]
    with pytest.raises(UserError, match="already past epoch 12"):
        train(tiny_config(), run)
    assert metrics_of(run)["epoch"] == 15

    for later in ("56", "60"):  # The documented way back.
        shutil.rmtree(run / "checkpoints" / later)
    assert train(tiny_config(), run)["loss"] == metrics_of(tiny_run)["loss"]


def test_steps_that_share_a_call_equal_single_ones_and_resume_within_an_epoch(
    tiny_raw, tmp_path, monkeypatch
):
    # SGD, because Adam magnifies rounding in gradients that are nearly zero.
    config = tiny_config(epochs=3, **{"optimizer.name": "sgd"})
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "steps_per_call", lambda *_: 1)
        train(config, tmp_path / "single")
        patch.setattr(loop.Interrupts, "poll", lambda _: (True, signal.SIGTERM))
        with pytest.raises(Stopped, match="Saved at step 1"):
            train(config, tmp_path / "shared")
    train(config, tmp_path / "shared")

    single, shared = (read_checkpoint(tmp_path / name) for name in ("single", "shared"))
    assert single.step == shared.step == 12
    close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5)
    jax.tree.map(close, (shared.variables, shared.history), (single.variables, single.history))


@pytest.mark.parametrize(("name", "steps"), [("sbu_fast", 14), ("sbu", 1)])
def test_only_short_steps_share_a_call(name, steps):
    config = choose(load_config(name), still_clips(Layout((SBU, SBU))))
    config.precision = "float32"
    recipe = Recipe.of(config, 8, Layout((SBU, SBU)))
    assert steps_per_call(recipe, (config.data.frames, 2, 15, 3), config.batch_size) == steps


def test_another_config_or_other_data_is_refused(run, tiny_run, tmp_path):
    with pytest.raises(UserError, match="seed: 0 there, 1 now"):
        train(tiny_config(seed=1), run)
    other = str(tmp_path / "data")
    prepare("poses", [write_tiny_clips(tmp_path / "raw", seed=1)], "tiny", other, skeleton="sbu")
    with pytest.raises(UserError, match="fingerprint"):
        train(tiny_config(), run, other)
    with pytest.raises(UserError, match=r"not the data that .* was trained on"):
        evaluate(run, data_dir=other)
    metrics, folder = evaluate(run, data="tiny", data_dir=other)
    assert metrics_of(folder) == metrics and "not the run's own data" in metrics["caveats"][-1]
    assert metrics_of(run) == metrics_of(tiny_run)


def test_a_folder_in_use_is_refused(run):
    with exclusive(run), pytest.raises(UserError, match="in use"):
        train(tiny_config(), run)


def test_a_newer_format_is_refused(run):
    (run / "run.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(UserError, match=rf"format version {FORMAT_VERSION + 1}.*Upgrade"):
        thct_jax.load(run)


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(run, tiny_run, monkeypatch):
    steps = fitting.train_steps

    def poisoned(recipe, state, poses, *rest):
        return steps(recipe, state, poses * (np.nan if state.step == 52 else 1), *rest)

    monkeypatch.setattr(fitting, "train_steps", poisoned)
    with pytest.raises(UserError, match="not finite in epoch 14"):
        train(tiny_config(epochs=14, checkpoint_every_seconds=0), run)
    checkpoint = read_checkpoint(run)
    assert checkpoint.step == 52
    assert all(np.isfinite(array).all() for array in jax.tree.leaves(checkpoint.variables))
    assert "unfinished: 13 of 14" in evaluate(run)[0]["caveats"][-1]


def test_a_signal_during_the_last_save_still_stops_the_command(tiny_raw, tmp_path, monkeypatch):
    save = loop.CheckpointWriter.save
    with monkeypatch.context() as patch, pytest.raises(Stopped, match="last step"):
        patch.setattr(
            loop.CheckpointWriter, "save", lambda *a: (signal.raise_signal(signal.SIGINT), save(*a))
        )
        train(tiny_config(epochs=1), tmp_path)
    assert read_checkpoint(tmp_path).step == 4


def test_an_interrupted_crossval_keeps_its_finished_runs(few_sbu_clips, tmp_path, monkeypatch):
    config, folder = tiny_config(epochs=1, **{"data.name": "few"}), tmp_path / "crossval"

    def interrupted(config, *rest):
        if config.data.fold == 2:
            raise KeyboardInterrupt
        return train(config, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(crossval, "train", interrupted)
        crossval.crossval(config, folder, [0, 1])
    saved = folder / "fold1-seed0/checkpoints/1"
    written = saved.stat().st_mtime_ns
    summary = crossval.crossval(config, folder, [0, 1])
    assert saved.stat().st_mtime_ns == written
    assert summary == metrics_of(folder) and len(summary["runs"]) == 10
    assert summary["top1"] == pytest.approx(np.mean([run["top1"] for run in summary["runs"]]))
    assert summary["caveats"] and not summary["runs"][0]["complete_data"]


def test_an_ensemble_of_a_run_with_itself_is_that_run(run, tiny_run):
    fused, own = ensemble([run, tiny_run]), metrics_of(tiny_run)
    assert (fused["top1"], fused["caveats"]) == (own["top1"], own["caveats"])


def test_fine_tuning_to_other_classes_resets_only_the_classifiers(run, tmp_path, capsys):
    raw = write_tiny_clips(tmp_path / "raw", classes=list(CLASSES)[3:6])
    prepare("poses", [raw], "others", skeleton="sbu")
    keys = {"data.name": "others", "schedule.learning_rate": 1e-9, "epochs": 1}
    train(tiny_config(init_from=str(run), **keys), tmp_path / "tuned")
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "Reset" in line]
    assert line.count("/classifier/") == line.count(",") + 1 == 4
    before, after = (
        read_checkpoint(f).variables["params"]["cnn"] for f in (run, tmp_path / "tuned")
    )
    np.testing.assert_allclose(
        *(own["temporal_0"]["linear"]["kernel"] for own in (after, before)), atol=1e-6
    )
    assert not np.allclose(after["classifier"]["kernel"], before["classifier"]["kernel"], atol=0.01)


@pytest.mark.parametrize("flags", [{}, {"data.normalise": "true"}])
def test_fine_tuning_keeps_the_units_that_the_weights_learned(run, tmp_path, flags):
    source = Run.open(run)
    source.config.data.normalise = False
    source.save()
    config = tiny_config(init_from=str(run))
    inherit(config, tmp_path / "new", flags)
    assert config.data.normalise == bool(config.augment.stray_joints) == bool(flags)
    check_config(config)


def test_fine_tuning_on_as_many_other_joints_resets_what_is_tied_to_joints(tiny_run):
    run, variables = Run.open(tiny_run), read_checkpoint(tiny_run).variables
    run.config.init_from = str(tiny_run)
    assert transfer(run, variables)[1] == []
    reversed_joints = dataclasses.replace(SBU, joint_names=SBU.joint_names[::-1])
    _, reset = transfer(dataclasses.replace(run, layout=Layout((reversed_joints,) * 2)), variables)
    assert {f"{stream}/embedding/linear/kernel" for stream in ("cnn", "transformer")} <= {*reset}
    assert not any("classifier" in name or "temporal" in name for name in reset)


def test_imported_weights_start_a_transformer_stream_on_other_joints(tiny_run, tmp_path):
    source, _, _ = import_golden("padded", tmp_path)
    run = Run.open(tiny_run)
    run.config.init_from = str(source.folder)
    override(run.config, inherited_keys(run.config, tmp_path / "new"))
    assert run.config.model.transformer.strided_windows
    assert not (run.config.model.transformer.whole_bodies or run.config.model.facing)

    poses = np.zeros((1, *run.input_shape))
    fresh = jax.eval_shape(run.model("float32").init, jax.random.key(0), poses)
    variables, reset = transfer(run, fresh)
    priors = {f"transformer/block_{index}/attention/prior" for index in range(3)}
    assert (
        set(reset)
        == {"cnn", "transformer/classifier/kernel", "transformer/classifier/bias"} | priors
    )
    ours, theirs = (
        v["params"]["transformer"] for v in (variables, read_checkpoint(source.folder).variables)
    )
    np.testing.assert_array_equal(
        ours["block_2"]["temporal"]["kernel"], theirs["block_2"]["temporal"]["kernel"]
    )

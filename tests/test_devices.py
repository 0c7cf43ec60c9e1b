"""The number of devices and hosts changes nothing."""

import dataclasses
import re
import shutil
import socket

import jax
import numpy as np
import pytest

import thct_jax
from tests.processes import finish, start, thct
from tests.tiny import metrics_of, tiny_config, tiny_flags
from thct_jax import devices
from thct_jax.data.records import open_dataset
from thct_jax.evaluation.evaluate import score_split
from thct_jax.evaluation.scores import Scores
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import Run
from thct_jax.skeletons import SBU, Layout
from thct_jax.training.step import Recipe, compile_steps, initial_state, train_steps


def test_one_and_four_devices_take_the_same_step():
    config = tiny_config(**{"optimizer.name": "sgd", "model.transformer.attention_dropout": 0.2})
    recipe = Recipe.of(config, 3, Layout((SBU, SBU)))
    rng = np.random.default_rng(0)
    batch = rng.normal(size=(8, 1, 8, 2, 15, 3)).astype(np.float32), rng.integers(3, size=(8, 1))
    state = jax.device_get(initial_state(recipe, batch[0].shape[2:], np.int32(0)))

    def placed_on(mesh):
        return devices.replicate(state, mesh), *devices.shard(batch, mesh), np.float32([0.1]), 1

    results = []
    for mesh in (devices.make_mesh(1), devices.make_mesh(4)):
        arguments = placed_on(mesh)
        results.append(jax.device_get(train_steps(recipe, *arguments)))
        assert arguments[0].step.is_deleted()
    # The loss, the norm statistics, and in the momentum the gradients.
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=2e-5), *results)

    as_on_a_gpu = dataclasses.replace(recipe, platform="gpu")
    compiled = compile_steps(as_on_a_gpu).lower(*placed_on(mesh)).compile()
    kinds = re.findall(r" (all-[a-z-]+|reduce-scatter|collective-[a-z-]+)\(", compiled.as_text())
    norms = len(jax.tree.leaves(state.batch_stats)) // 2
    assert set(kinds) == {"all-reduce"} and len(kinds) <= 2 * norms + 1


def test_eval_on_one_device_repeats_the_metrics_of_four(tiny_run, tmp_path):
    moved = shutil.copytree(tiny_run, tmp_path / "moved é")
    (moved / "metrics.json").unlink()
    thct("eval", "moved é", cwd=tmp_path)
    ours, theirs = metrics_of(moved), metrics_of(tiny_run)
    assert ours["top1"] == theirs["top1"] and ours["num_clips"] == 15
    assert ours["loss"] == pytest.approx(theirs["loss"], rel=1e-4)
    assert "synthetic" in ours["caveats"][0] and "synthetic" in (moved / "report.html").read_text()


@pytest.mark.parametrize("batch_size", [3, 8, 64])
def test_each_clip_is_scored_once_whatever_the_batch(tiny_run, batch_size):
    run, split = Run.open(tiny_run), open_dataset("tiny").splits["test"]
    run.config.batch_size = batch_size
    scores = score_split(run, read_checkpoint(tiny_run).variables, split)
    expected = thct_jax.load(tiny_run).logits(run.preprocessing(list(split.poses())))
    assert scores.ids == split.ids
    np.testing.assert_allclose(scores.logits, expected, atol=1e-4)


def test_two_processes_give_the_result_of_one(tiny_raw, tmp_path):
    def run_two(*arguments):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{free.getsockname()[1]}"
        cluster = {"THCT_COORDINATOR": address, "THCT_NUM_PROCESSES": "2"}
        hosts = [start(*arguments, devices=2, THCT_PROCESS_ID=i, **cluster) for i in "01"]
        return ["".join(finish(host)) for host in hosts]

    # SGD, because Adam magnifies rounding in gradients that are nearly zero.
    keys = {"optimizer.name": "sgd", "schedule.decay": "step", "checkpoint_every_seconds": 0}
    one, two = tmp_path / "one", tmp_path / "two"
    thct(*tiny_flags(one, epochs=4, **keys), devices=4)
    run_two(*tiny_flags(two, epochs=3, **keys))
    lead, other = run_two(*tiny_flags(two, epochs=4, **keys))
    assert "Resuming" in lead and "Top-1" in lead
    assert not any(word in other for word in ("Training", "Epoch", "Top-1"))
    assert len(list(two.glob("events.*"))) == 1

    (two / "scores.npz").unlink()
    run_two("eval", two)
    ours, theirs = (Scores.load(run / "scores.npz") for run in (two, one))
    np.testing.assert_allclose(ours.logits, theirs.logits, atol=1e-3)
    assert metrics_of(two)["top1"] == metrics_of(one)["top1"]

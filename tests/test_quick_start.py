"""`thct predict` without JAX."""

import json
import sys

import numpy as np
import pytest

import thct_jax
from tests.processes import in_new_interpreter
from thct_jax.inference import quick_start
from thct_jax.inference.onnx_writer import convert
from thct_jax.runs.checkpoints import CheckpointWriter, read_checkpoint
from thct_jax.runs.run import Run


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("thct_jax.runtime.start", lambda: None)  # It would change this process.
    return tmp_path / "cache/thct_jax/forward"


@pytest.fixture(scope="module")
def file(tiny_raw):
    return min(tiny_raw.glob("test/*/*.npy"))


def assert_answers_as_jax(run, file):
    quick, usual, clips = quick_start.load_for_command(run), thct_jax.load(run), [np.load(file)]
    np.testing.assert_allclose(quick.embed(clips), usual.embed(clips), atol=1e-4)
    expected = usual.predict(clips)[0].scores
    assert quick.predict(clips)[0].scores == pytest.approx(expected, abs=1e-5)
    return expected


def test_a_second_command_imports_no_large_library(tiny_run, file, cache):
    expected = assert_answers_as_jax(tiny_run, file)
    command = "-m", "thct_jax.main", "predict", tiny_run, file, "--json"
    out, log = in_new_interpreter(*command, PYTHONPROFILEIMPORTTIME="1")
    assert json.loads(out)["scores"] == pytest.approx(expected, abs=1e-5)
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"jax", "flax", "orbax", "onnx", "pandas", "scipy", "sklearn"}


def test_the_cache_follows_the_run_mends_itself_and_stays_small(run, file, cache, monkeypatch):
    first = assert_answers_as_jax(run, file)
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[: len(whole) // 2])
    assert_answers_as_jax(run, file)
    assert entry.read_bytes() == whole

    checkpoint = read_checkpoint(run)
    checkpoint.variables["params"]["cnn"]["classifier"]["bias"][0] += 3
    later = type(checkpoint)(checkpoint.step + 1, checkpoint.variables, {}, {})
    with CheckpointWriter(run, checkpoint.step) as writer:
        writer.save(later)
    (cache / "mine.onnx").write_text("Somebody else's file.")
    monkeypatch.setattr(quick_start, "_KEPT_FILES", 1)
    assert assert_answers_as_jax(run, file) != pytest.approx(first, abs=1e-3)
    assert len(list(cache.iterdir())) == 2 and not entry.exists()

    stored = Run.open(run)
    before = quick_start._fingerprint(stored, later.variables)
    stored.config.model.fusion_weight = 0.9
    assert quick_start._fingerprint(stored, later.variables) != before


@pytest.mark.parametrize("lack", ["onnxruntime", "a rule", "a cache"])
def test_prediction_works_without(lack, tiny_run, file, cache, monkeypatch):
    if lack == "onnxruntime":
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    elif lack == "a rule":
        monkeypatch.delitem(convert._ONE_TO_ONE, "tanh")
    else:
        cache.parents[1].write_text("A folder cannot be made in here.")
    assert_answers_as_jax(tiny_run, file)
    assert not cache.exists()

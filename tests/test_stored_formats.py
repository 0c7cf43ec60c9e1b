"""What earlier releases stored must open, whole."""

import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest

import thct_jax
from tests.tiny import metrics_of
from thct_jax.clip import Clip
from thct_jax.data.records import open_dataset
from thct_jax.evaluation.evaluate import evaluate
from thct_jax.evaluation.scores import Scores
from thct_jax.runs.run import Run
from thct_jax.skeletons import SBU, Layout
from thct_jax.training.loop import train

LAYOUTS = {
    1: Layout((SBU, SBU)),  # The skeleton gains its joints' names.
    2: Layout((SBU, SBU), entity_names=("giver", "taker"), fps=10),
    3: Layout((SBU, SBU), entity_names=("giver", "taker"), fps=10),
}


@pytest.mark.parametrize(("version", "layout"), LAYOUTS.items())
def test_a_stored_format_evaluates_predicts_and_trains_on(tmp_path, version, layout):
    zipfile.ZipFile(Path(__file__).parent / f"golden/format_{version}.zip").extractall(tmp_path)
    run, data = tmp_path / "run", str(tmp_path / "data")
    stored, scores = metrics_of(run), Scores.load(run / "scores.npz")

    metrics, _ = evaluate(run, data_dir=data)
    assert (metrics["top1"], metrics["epoch"]) == (stored["top1"], stored["epoch"])
    assert metrics["loss"] == pytest.approx(stored["loss"], rel=1e-4)

    model, dataset = thct_jax.load(run), open_dataset("tiny", data_dir=data)
    assert model.run.layout == dataset.layout == layout
    clips = list(dataset.splits["test"].poses())
    logits = model.logits(model.run.preprocessing(clips))
    np.testing.assert_allclose(logits, scores.logits, atol=1e-4)
    backwards = [Clip(clip[:, :, ::-1], "", joint_names=SBU.joint_names[::-1]) for clip in clips]
    np.testing.assert_array_equal(model.logits(model.preprocess(backwards)), logits)

    config = Run.open(run).config
    config.epochs += 1
    assert train(config, run, data)["epoch"] == stored["epoch"] + 1
    resumed = Run.open(run)
    assert (resumed.layout, resumed.fingerprint) == (layout, model.run.fingerprint)


def test_stored_choices_calibration_and_folds_are_kept(tmp_path):
    zipfile.ZipFile(Path(__file__).parent / "golden/format_3.zip").extractall(tmp_path)
    model, data = thct_jax.load(tmp_path / "run"), str(tmp_path / "data")
    assert "augment.turn" in model.run.chosen
    clips = list(open_dataset("tiny", data_dir=data).splits["test"].poses())
    stored = json.loads((tmp_path / "expected.json").read_text())
    with warnings.catch_warnings(action="ignore"):
        novelties = [prediction.novelty for prediction in model.predict(clips)]
    assert novelties == pytest.approx(stored["novelties"], rel=1e-3)
    assert open_dataset("tiny", "folds", 1, data).splits["test"].ids == stored["fold_1"]


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_per_frame_run_finds_the_same_segments(tmp_path, version):
    zipfile.ZipFile(Path(__file__).parent / f"golden/format_{version}.zip").extractall(tmp_path)
    stored = metrics_of(tmp_path / "timeline_run")
    metrics, _ = evaluate(tmp_path / "timeline_run", data_dir=str(tmp_path / "data"))
    assert stored["f1_50"] > 0 and metrics["per_class"] == stored["per_class"]
    assert metrics["frame_accuracy"] == pytest.approx(stored["frame_accuracy"], abs=0.02)

"""What earlier releases stored must open, whole."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

import thct_jax
from tests.tiny import metrics_of
from thct_jax.data.records import open_dataset
from thct_jax.evaluation.evaluate import evaluate
from thct_jax.evaluation.scores import Scores
from thct_jax.runs.run import Run
from thct_jax.training.loop import train


def test_format_1_evaluates_predicts_and_trains_on(tmp_path):
    zipfile.ZipFile(Path(__file__).parent / "golden/format_1.zip").extractall(tmp_path)
    run, data = tmp_path / "run", str(tmp_path / "data")
    stored, scores = metrics_of(run), Scores.load(run / "scores.npz")

    metrics, _ = evaluate(run, data_dir=data)
    assert (metrics["top1"], metrics["epoch"]) == (stored["top1"], stored["epoch"])
    assert metrics["loss"] == pytest.approx(stored["loss"], rel=1e-4)

    model, test = thct_jax.load(run), open_dataset("tiny", data_dir=data).splits["test"]
    logits = model.logits(model.run.preprocessing(list(test.poses())))
    np.testing.assert_allclose(logits, scores.logits, atol=1e-4)

    config = Run.open(run).config
    config.epochs += 1
    assert train(config, run, data)["epoch"] == stored["epoch"] + 1

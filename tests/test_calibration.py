"""Calibrated probabilities, and clips that are unlike the training clips."""

import shutil

import numpy as np
import pytest
from scipy import special

import thct_jax
from tests.tiny import TINY_CLASSES, assert_same_training, tiny_config
from thct_jax.data.dataset import Dataset
from thct_jax.data.records import open_dataset
from thct_jax.data.synthetic import CLASSES, generate_clip
from thct_jax.evaluation.scores import Scores
from thct_jax.inference.prediction import InputWarning
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import Run
from thct_jax.training import calibration, loop
from thct_jax.training.in_memory import fit


@pytest.fixture(scope="module")
def calibrated_run(tiny_raw, tmp_path_factory):
    """`trained_run`, but calibrated."""
    folder = tmp_path_factory.mktemp("runs") / "calibrated"
    loop.train(tiny_config(epochs=100, calibrate=True), folder)
    return folder


@pytest.fixture(scope="module")
def short_run(tiny_raw, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "short"
    loop.train(tiny_config(epochs=2, calibrate=True), folder)
    return folder


@pytest.mark.parametrize("temperature", [0.4, 2.5])
def test_the_temperature_that_drew_the_labels_is_found(temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 4))
    labels = rng.multinomial(1, special.softmax(logits / temperature, axis=1)).argmax(axis=1)
    assert calibration.fit_temperature(logits, labels) == pytest.approx(temperature, rel=0.06)


def test_a_few_right_answers_do_not_make_a_model_certain():
    logits = 3.0 * np.eye(2)[np.arange(9) % 2]
    temperature = calibration.fit_temperature(logits, logits.argmax(axis=1))
    assert special.softmax(logits[0] / temperature)[0] == pytest.approx(0.95, abs=1e-3)


def test_calibration_scales_the_fused_scores_and_changes_no_weight(calibrated_run, trained_run):
    ours, plain = (Scores.load(run / "scores.npz") for run in (calibrated_run, trained_run))
    temperature = read_checkpoint(calibrated_run).history["trial"]["temperature"]
    assert abs(temperature - 1) > 0.1
    np.testing.assert_allclose(ours.logits * temperature, plain.logits, atol=1e-5)
    np.testing.assert_array_equal(ours.streams["cnn"], plain.streams["cnn"])
    model, test = thct_jax.load(calibrated_run), open_dataset("tiny").splits["test"]
    logits = model.logits(model.preprocess(list(test.poses())))
    np.testing.assert_allclose(logits, ours.logits, atol=1e-4)


def test_calibration_needs_no_clip_but_the_training_clips(short_run):
    stored = open_dataset("tiny")
    dataset = Dataset.from_splits([stored.splits["train"]], stored.classes, stored.layout)
    _, ours = fit(tiny_config(epochs=2, calibrate=True), dataset)
    for name, array in read_checkpoint(short_run).variables["calibration"].items():
        np.testing.assert_array_equal(ours.variables["calibration"][name], array)


def test_unknown_and_frozen_clips_are_unfamiliar(calibrated_run, trained_run):
    model, rng = thct_jax.load(calibrated_run), np.random.default_rng(5)
    known = [generate_clip(name, rng) for name in TINY_CLASSES * 10]
    unknown = [generate_clip(name, rng) for name in [*CLASSES][3:] * 4]
    frozen = [clip[[len(clip) // 2] * 30] for clip in known]
    with pytest.warns(InputWarning, match="unlike the training clips"):
        results = [model.predict(clips) for clips in (known, unknown, frozen)]
    shares = [np.mean([p.unfamiliar for p in predictions]) for predictions in results]
    assert shares[0] <= 0.1 and shares[1] >= 0.5 and shares[2] == 1
    assert all(p.label and bool(p.warning) == p.unfamiliar for p in results[1])
    (plain,) = thct_jax.load(trained_run).predict(frozen[:1])
    assert (plain.novelty, plain.unfamiliar) == (None, False)


def test_a_resumed_run_does_not_repeat_its_trial(short_run, tmp_path, monkeypatch):
    config = tiny_config(epochs=2, calibrate=True)
    with monkeypatch.context() as patch:
        patch.setattr(loop.Interrupts, "poll", lambda _: (True, 15))
        with pytest.raises(loop.Stopped):
            loop.train(config, tmp_path)
    monkeypatch.setattr(loop, "run_trials", None)
    loop.train(config, tmp_path)
    assert_same_training(tmp_path, short_run)


def test_the_twin_of_a_long_run_stops_early(short_run, monkeypatch):
    monkeypatch.setattr(calibration, "_MOST_STEPS", 6)  # Two epochs of the 28 or 29 clips left.
    run = Run.open(short_run)
    run.config.epochs = 50
    trial = calibration.run_trials(run, open_dataset("tiny"), silent=True)
    assert trial == read_checkpoint(short_run).history["trial"] | {"epochs": 50}


def test_a_longer_run_is_calibrated_again(short_run, tmp_path):
    run = shutil.copytree(short_run, tmp_path / "run")
    loop.train(tiny_config(epochs=3, calibrate=True), run)
    before, after = (read_checkpoint(folder).history["trial"] for folder in (short_run, run))
    assert (before["epochs"], after["epochs"]) == (2, 3)
    assert before["temperature"] != after["temperature"]

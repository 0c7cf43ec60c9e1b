"""THCTClassifier, the scikit-learn estimator."""

import contextlib
import gc
import json
import logging
import os
import pickle
import random
import re
import signal
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import thct_jax
from tests.tiny import TINY, TINY_CLASSES, tiny_config, write_tiny_clips
from thct_jax import THCTClassifier, UserError
from thct_jax.inference.prediction import InputWarning
from thct_jax.main import main
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import Run

CONFIG = {key: value for key, value in TINY.items() if key not in ("epochs", "data.name")}


def tiny(epochs=TINY["epochs"], **changes):
    """It shares `tiny_run`'s compiled step."""
    return THCTClassifier(epochs, config=CONFIG | changes, skeleton="sbu")


def read(folder):
    """In the order that `thct prepare` gives them."""
    files = sorted(folder.glob("*/*.npy"))
    return list(map(np.load, files)), np.array([file.parent.name for file in files])


@pytest.fixture(scope="module")
def train(tiny_raw):
    return read(tiny_raw / "train")


@pytest.fixture(scope="module")
def test(tiny_raw):
    return read(tiny_raw / "test")


@pytest.fixture(scope="module")
def fitted(train):
    return tiny(60, calibrate=True).fit(*train)


@pytest.fixture(scope="module")
def briefly_fitted(train):
    return tiny().fit(*train)


@contextlib.contextmanager
def compilations():
    """The names of the functions that JAX compiles, or fetches from its cache on disk."""
    names = []

    def listen(event, _, fun_name="", **__):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def test_it_trains_as_the_command_does(briefly_fitted, tiny_run):
    ours, theirs = briefly_fitted.checkpoint_, read_checkpoint(tiny_run)
    jax.tree.map(np.testing.assert_array_equal, ours.variables, theirs.variables)


def test_it_learns_and_its_outputs_agree(fitted, test):
    clips, labels = test
    probabilities = fitted.predict_proba(clips)
    assert is_classifier(fitted) and fitted.classes_.tolist() == TINY_CLASSES
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-12)
    assert (fitted.classes_[probabilities.argmax(axis=1)] == fitted.predict(clips)).all()
    assert fitted.score(clips, labels) > 0.9
    assert fitted.predict([]).shape == (0,)


def test_only_the_predictor_warns_of_unfamiliar_clips(fitted, test):
    frozen = [test[0][0][:1].repeat(30, axis=0)]
    with warnings.catch_warnings(action="error"):
        assert fitted.predict(frozen)[0] in TINY_CLASSES
    with pytest.warns(InputWarning, match="unlike the training clips"):
        assert fitted.predictor().predict(frozen)[0].unfamiliar


def test_embeddings_feed_another_classifier(fitted, train, test):
    pipeline = make_pipeline(FrozenEstimator(fitted), LogisticRegression())
    assert pipeline.fit(*train).score(*test) > 0.9


@pytest.mark.filterwarnings("ignore:The clip is unlike")
def test_a_saved_or_pickled_classifier_is_the_same_model(fitted, test, tiny_raw, tmp_path, capsys):
    clips, labels = test
    fitted.save(tmp_path / "new/run")
    model, expected = thct_jax.load(tmp_path / "new/run"), fitted.predict_proba(clips)
    loaded = [list(prediction.scores.values()) for prediction in model.predict(clips)]
    np.testing.assert_allclose(loaded, expected, atol=1e-6)
    np.testing.assert_array_equal(model.embed(clips), fitted.transform(clips))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(clips), expected)

    main(["eval", str(tmp_path / "new/run"), str(tiny_raw), "--json"])
    assert "36 of these 51 clips were training" in json.loads(capsys.readouterr().out)["caveats"][0]
    main(["eval", str(tmp_path / "new/run"), str(tiny_raw / "test"), "--json"])
    metrics = json.loads(capsys.readouterr().out)
    assert (metrics["top1"], metrics["caveats"]) == (fitted.score(clips, labels), [])


def test_saving_replaces_no_run(fitted, run):
    before = Run.open(run).config.epochs
    with pytest.raises(UserError, match=r"already holds run\.json\. Save it in another folder"):
        fitted.save(run)
    assert Run.open(run).config.epochs == before


def test_fine_tuning_starts_from_a_run(tiny_run, train):
    frozen = tiny(1, **{"init_from": tiny_run, "schedule.learning_rate": 1e-9}).fit(*train)
    source = read_checkpoint(tiny_run).variables["params"]
    close = jax.tree.map(
        lambda a, b: np.allclose(a, b, atol=1e-6), frozen.checkpoint_.variables["params"], source
    )
    assert jax.tree.all(close)


def test_cross_validation_by_group_scores_as_plain_fits_do(train):
    (clips, labels), groups = train, np.arange(36) % 2
    scores = cross_val_score(tiny(), clips, labels, groups=groups, cv=GroupKFold(2))
    by_hand = [
        tiny()
        .fit(clips[side::2], labels[side::2])
        .score(clips[1 - side :: 2], labels[1 - side :: 2])
        for side in (0, 1)
    ]
    assert sorted(scores) == sorted(by_hand)


def test_groups_reach_the_training_split(train, monkeypatch):
    monkeypatch.setattr("thct_jax.training.in_memory.fit", lambda _, dataset: (dataset, None))
    dataset = tiny().fit(*train, groups=["ana", "ben", "eve"] * 12).run_
    assert dataset.splits["train"].groups.tolist() == [0, 1, 2] * 12


def test_a_search_finds_the_rate_that_learns(train):
    configs = [CONFIG | {"schedule.learning_rate": rate} for rate in np.array([1e-9, 4e-3])]
    grid = {"config": configs, "epochs": np.array([15])}
    search = GridSearchCV(tiny(), grid, scoring="neg_log_loss", cv=2).fit(*train)
    assert search.best_index_ == 1 and search.best_estimator_.run_.config.epochs == 15


def test_a_clone_has_the_parameters_and_is_not_fitted(fitted, test):
    twin = clone(fitted)
    assert twin.get_params() == fitted.get_params()
    for use in (twin.predict, twin.predict_proba, twin.transform, twin.save):
        with pytest.raises(NotFittedError):
            use(test[0])


def test_a_second_fit_compiles_nothing(fitted, train, test):
    fitted.predict(test[0])
    clips, labels = train
    with compilations() as names:
        again = clone(fitted).set_params(seed=1, epochs=3)
        again.fit(clips[1:], labels[1:]).predict(test[0])
        jax.jit(lambda x: -x)(1.0)  # Shows that the count works.
    assert names == ["jit(<lambda>)"]


def test_fitting_leaves_the_process_and_the_disk_alone(train, tmp_path, monkeypatch, capfd):
    def settings():
        return {
            "jax": dict(jax.config.values),
            "environment": dict(os.environ),
            "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
            "hooks": (warnings.showwarning, sys.unraisablehook, sys.excepthook),
            "logging": (logging.root.level, list(logging.root.handlers)),
            "random": (random.getstate(), pickle.dumps(np.random.get_state())),  # noqa: NPY002
            "numbers": (np.geterr(), gc.get_threshold()),
            "clips": pickle.dumps(train),
        }

    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "XDG_CACHE_HOME", "TFDS_DATA_DIR", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    before = settings()
    tiny(2, calibrate=True).fit(*train).predict(train[0][:1])
    assert settings() == before
    assert not list(tmp_path.iterdir()) and capfd.readouterr() == ("", "")


def test_labels_keep_their_type_and_empty_clips_are_left_out(briefly_fitted, train):
    clips, labels = train
    numbers = np.array([-1, 2, 10])[np.unique(labels, return_inverse=True)[1]]
    with pytest.warns(InputWarning, match="nobody is in them: Clip 0"):
        classifier = tiny().fit([clips[0] * np.nan, *clips], [7, *numbers])
    assert classifier.classes_.tolist() == [-1, 2, 10]
    np.testing.assert_array_equal(
        classifier.predict_proba(clips), briefly_fitted.predict_proba(clips)
    )


def test_the_manuals_examples_run_on_the_tiny_model(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "docs/python.md").read_text().split("## The Flax")[0]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("thct_jax.classifier.load_config", lambda _: tiny_config())
    monkeypatch.setattr("thct_jax.data.synthetic.write_demo_clips", write_tiny_clips)
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), names := {})
    score, best, label = capsys.readouterr().out.splitlines()
    assert float(score) > 0.5 and "learning_rate" in best
    assert label.startswith(names["classifier"].predict(names["new_clips"][:1])[0])


CLIP = np.random.default_rng(0).normal(size=(12, 2, 15, 3))


@pytest.mark.parametrize(
    ("classifier", "clips", "labels", "message"),
    [
        (tiny(), CLIP, ["a"], "list of clips"),
        (tiny(), ["a.npy", "b.npy"], ["a", "b"], "Clip 0 is text or a path"),
        (tiny(), [CLIP, CLIP[0, 0]], ["a", "b"], r"Clip 1: has shape \(15, 3\)"),
        (tiny(), [CLIP, CLIP[:, :, :9]], ["a", "b"], "Clip 1: has 9 joints"),
        (tiny(), [CLIP, CLIP], ["a", "a"], "at least two classes"),
        (tiny(), [CLIP, CLIP], ["a"], "inconsistent numbers of samples"),
        (tiny(), [CLIP, CLIP], [0.5, 1.5], "continuous"),
        (tiny(), [], [], "no clips"),
        (tiny(0), [CLIP, CLIP], ["a", "b"], "epochs is 0"),
        (tiny(batchsize=2), [CLIP, CLIP], ["a", "b"], "Did you mean 'batch_size'"),
        (THCTClassifier(config="custom"), [CLIP, CLIP], ["a", "b"], "Give a dict"),
        (THCTClassifier(3, config={"epochs": 4}), [CLIP, CLIP], ["a", "b"], "epochs is set twice"),
    ],
)
def test_mistakes_are_named(classifier, clips, labels, message):
    with pytest.raises(ValueError, match=message):
        classifier.fit(clips, labels)

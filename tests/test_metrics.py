import json
import math

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sklearn
from sklearn.dummy import DummyClassifier

from thct_jax.errors import UserError
from thct_jax.evaluation.metrics import accuracy_interval, calibration_error, compute_metrics
from thct_jax.evaluation.scores import Scores
from thct_jax.reports.summary import summarise


def make_scores(logits, labels, **streams):
    logits = np.asarray(logits, np.float32)
    ids = [f"clip é {row}" for row in range(len(logits))]
    classes = [f"class {column}" for column in range(logits.shape[1])]
    return Scores(ids, np.asarray(labels, np.int32), classes, logits, streams)


def random_scores(clips=60, classes=12):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, classes - 1, clips)  # Some classes never occur.
    noise = rng.normal(size=(2, clips, classes))
    cnn, transformer = (noise + np.eye(classes)[labels]).astype(np.float32)
    return make_scores((cnn + transformer) / 2, labels, cnn=cnn, transformer=transformer)


def reference(logits, labels):
    classes, predicted = range(logits.shape[1]), logits.argmax(axis=1)
    probabilities = special.softmax(logits.astype(float), axis=1)
    return {
        "top1": sklearn.accuracy_score(labels, predicted),
        "top5": sklearn.top_k_accuracy_score(labels, logits, k=5, labels=classes),
        "mean_class": sklearn.recall_score(labels, predicted, labels=[*{*labels}], average="macro"),
        "loss": sklearn.log_loss(labels, probabilities, labels=classes),
    }


def test_metrics_match_scikit_learns():
    scores = random_scores()
    labels, predicted = scores.labels, scores.logits.argmax(axis=1)
    metrics = json.loads(json.dumps(compute_metrics(scores)))
    assert metrics["streams"] == {
        name: pytest.approx(reference(logits, labels)) for name, logits in scores.streams.items()
    }
    expected = reference(scores.logits, labels) | {
        "num_clips": 60,
        "macro_f1": sklearn.f1_score(labels, predicted, labels=[*{*labels}], average="macro"),
        "majority_baseline": DummyClassifier().fit(labels, labels).score(labels, labels),
    }
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)


def test_figures_by_class_and_the_baseline():
    # Class 2 is never predicted, and class 3 has no clips.
    metrics = compute_metrics(make_scores(np.eye(4)[[0, 0, 0, 1, 1, 3]], [0, 0, 1, 1, 1, 2]))
    assert metrics["per_class"] == {
        "class 0": pytest.approx({"precision": 2 / 3, "recall": 1, "f1": 0.8, "num_clips": 2}),
        "class 1": pytest.approx({"precision": 1, "recall": 2 / 3, "f1": 0.8, "num_clips": 3}),
        "class 2": {"precision": 0, "recall": 0, "f1": 0, "num_clips": 1},
    }
    assert (metrics["macro_f1"], metrics["majority_baseline"]) == pytest.approx((1.6 / 3, 0.5))
    assert metrics["ece"] == pytest.approx(4 / 6 - math.e / (math.e + 3))


def test_the_calibration_error_weighs_fifteen_bins():
    confidence, correct = np.array([1, 0.94, 0.93, 0.5, 0.5]), np.array([1, 0, 1, 1, 0], bool)
    assert calibration_error(confidence, correct) == pytest.approx((2 * 0.47 + 0.07 + 0) / 5)


@pytest.mark.parametrize(("right", "count"), [(0, 1), (7, 7), (3, 10), (255, 456)])
def test_the_interval_of_independent_clips_is_wilsons(right, count):
    expected = stats.binomtest(right, count).proportion_ci(method="wilson")
    for groups in (None, np.arange(count), np.zeros(count)):
        assert accuracy_interval(np.arange(count) < right, groups) == pytest.approx(expected)


@pytest.mark.parametrize("subjects", [4, 20])
def test_the_interval_covers_the_truth_when_subjects_differ(subjects):
    rng, groups = np.random.default_rng(0), np.arange(400) % subjects
    trials = rng.random((400, 400)) < rng.beta(7, 3, (400, subjects))[:, groups]

    def coverage(groups):
        low, high = np.transpose([accuracy_interval(correct, groups) for correct in trials])
        return np.mean((low < 0.7) & (high > 0.7))

    assert coverage(None) < 0.85 and 0.92 < coverage(groups) < 0.995


def test_the_last_line_gives_mean_class_where_it_differs_and_top5_among_many():
    def last_line(classes, predicted, labels):
        metrics = compute_metrics(make_scores(np.eye(classes)[predicted], labels))
        return summarise(metrics | {"caveats": ["Take care."]}).splitlines()[-1]

    assert last_line(3, [0, 0], [0, 1]) == "Top-1 50.00%, on 2 clips."
    assert last_line(11, [0, 0, 0, 0], [0, 0, 0, 9]) == (
        "Top-1 75.00%, mean-class accuracy 50.00%, top-5 75.00%, on 4 clips."
    )


def test_three_classes_with_equal_scores():
    metrics = compute_metrics(make_scores(np.full((4, 3), 1e4), [0, 1, 2, 2]))
    expected = {"top1": 1 / 4, "top5": 1, "mean_class": 1 / 3, "loss": math.log(3)}
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)


def test_an_unlabelled_split_points_to_submit():
    with pytest.raises(UserError, match="thct submit"):
        compute_metrics(make_scores(np.eye(2), [-1, -1]))


def test_scores_that_are_not_finite_name_the_clip():
    with pytest.raises(UserError, match="clip é 1"):
        make_scores([[0, 1], [np.nan, 0]], [0, 0])


def as_lists(scores):
    streams = {name: logits.tolist() for name, logits in scores.streams.items()}
    return scores.ids, scores.classes, scores.labels.tolist(), scores.logits.tolist(), streams


def test_scores_survive_their_file(tmp_path):
    scores = random_scores()
    scores.save(tmp_path / "scores" / "test.npz")
    assert as_lists(Scores.load(tmp_path / "scores" / "test.npz")) == as_lists(scores)


def test_a_damaged_file_is_named_or_read_right(tmp_path):
    scores, path = random_scores(clips=4), tmp_path / "test.npz"
    scores.save(path)
    whole = path.read_bytes()
    for position in range(0, len(whole), 3):
        flipped = whole[:position] + bytes([whole[position] ^ 0x41]) + whole[position + 1 :]
        for content in (whole[:position], flipped):
            path.write_bytes(content)
            try:
                assert as_lists(Scores.load(path)) == as_lists(scores)
            except UserError as error:
                assert str(path) in str(error)


def test_missing_and_pickled_scores_are_refused(tmp_path):
    with pytest.raises(UserError, match="thct eval"):
        Scores.load(tmp_path / "test.npz")
    np.savez(tmp_path / "test.npz", ids=np.array([{}]))
    with pytest.raises(UserError, match="damaged"):
        Scores.load(tmp_path / "test.npz")

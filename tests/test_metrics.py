import json
import math

import numpy as np
import pytest

from thct_jax.errors import UserError
from thct_jax.evaluation.metrics import compute_metrics
from thct_jax.evaluation.scores import Scores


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


def plain_metrics(logits, labels):
    rows = list(zip(logits.tolist(), labels.tolist(), strict=True))
    ranks = [sorted(row, reverse=True).index(row[label]) for row, label in rows]
    recalls = [np.mean(np.array(ranks)[labels == label] == 0) for label in set(labels)]
    return {
        "top1": ranks.count(0) / len(rows),
        "top5": sum(rank < 5 for rank in ranks) / len(rows),
        "mean_class": np.mean(recalls),
        "loss": np.mean([math.log(sum(map(math.exp, row))) - row[label] for row, label in rows]),
    }


def test_metrics_match_their_definitions():
    scores = random_scores()
    metrics = json.loads(json.dumps(compute_metrics(scores)))
    assert metrics.pop("num_clips") == 60
    assert metrics.pop("streams") == {
        name: pytest.approx(plain_metrics(logits, scores.labels))
        for name, logits in scores.streams.items()
    }
    assert metrics == pytest.approx(plain_metrics(scores.logits, scores.labels))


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

import dataclasses
import itertools

import numpy as np
import pytest

from thct_jax.errors import UserError
from thct_jax.evaluation.ensemble import fuse
from thct_jax.evaluation.scores import Scores

IDS, LABELS, CLASSES = list("abcdef"), np.array([0, 1, 2, 0, 1, 2]), ["hug", "kick", "push"]


def run(logits, rows=range(6), streams=("cnn", "transformer")):
    rows, logits = list(rows), np.asarray(logits, np.float32)
    by_stream = {name: len(name) * logits[rows] for name in streams}
    return Scores([IDS[row] for row in rows], LABELS[rows], CLASSES, logits[rows], by_stream)


def test_the_mean_is_the_same_for_any_order_of_runs_and_rows():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(3, 6, 3)).astype(np.float32)
    logits[:, 0, 0] = 1e20, 1, -1e20  # A plain sum of these depends on their order.
    results = set()
    for order in itertools.permutations(range(3)):
        fused = fuse([(f"run {index}", run(logits[index], rng.permutation(6))) for index in order])
        assert fused.ids == IDS and (fused.labels == LABELS).all()
        np.testing.assert_allclose(fused.logits[1:], logits.mean(axis=0)[1:], atol=1e-6)
        results.add(fused.logits.tobytes() + fused.streams["cnn"].tobytes())
    assert len(results) == 1


def test_only_the_streams_of_every_run_are_kept():
    fused = fuse([("a", run(np.ones((6, 3)))), ("b", run(np.zeros((6, 3)), streams=["cnn"]))])
    assert list(fused.streams) == ["cnn"] and (fused.streams["cnn"] == 1.5).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ids": list("abcdeg")}, r"joints and bones .* 2 are not in both.* f \(only in joints\)"),
        ({"ids": list("abcdea")}, "bones scores clip a 2 times"),
        ({"classes": ["hug", "push", "kick"]}, "class 1 is 'kick' in one and 'push'"),
        ({"classes": ["hug"], "logits": np.ones((6, 1)), "streams": {}}, "3 and 1 classes"),
        ({"labels": np.array([0, 1, 2, 1, 1, 2])}, "clip d is 'hug' in one and 'kick'"),
        ({"labels": np.full(6, -1)}, "clip a is 'hug' in one and 'unlabelled'"),
    ],
)
def test_runs_that_differ_are_refused(changes, message):
    scores = run(np.ones((6, 3)))
    with pytest.raises(UserError, match=message):
        fuse([("joints", scores), ("bones", dataclasses.replace(scores, **changes))])

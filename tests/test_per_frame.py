"""The parts between a recording's frames and its segments, each against a plain reference."""

import itertools

import jax
import numpy as np
import pytest

from thct_jax.data.preprocess import Preprocessing
from thct_jax.data.steps import Sampler
from thct_jax.data.windows import Windows
from thct_jax.model.frame_features import frame_features
from thct_jax.model.per_frame import (
    FUTURE,
    PAST,
    FrameCNNStream,
    FrameTransformerStream,
    PerFrameNet,
)
from thct_jax.timeline.decoding import Decoder
from thct_jax.timeline.metrics import measure_timelines
from thct_jax.tracking.live import LiveSlots

PARENTS = ((0, 0, 1),) * 2


def test_the_features_of_a_frame():
    x = np.random.default_rng(0).normal(size=(2, 2, 3, 2))
    now, centres = x[1], x[1].mean(axis=1, keepdims=True)
    steps = now - x[0]
    travel = steps.mean(axis=1, keepdims=True)
    vectors = now - centres, centres - centres.mean(axis=0), steps - travel, travel
    distances = [np.linalg.norm(a - b) for a, b in itertools.combinations(now.reshape(6, 2), 2)]
    bone = np.linalg.norm(np.diff(now, axis=1), axis=-1).mean()
    expected = np.concatenate([*(np.moveaxis(v, -1, 0).ravel() for v in vectors), distances]) / bone
    features = jax.jit(lambda x: frame_features(x[None], PARENTS, False)[0, 0])
    np.testing.assert_allclose(features(x), expected, atol=1e-5)
    np.testing.assert_allclose(features(40 * x + 900), expected, atol=1e-4)
    assert not features(0 * x).any()


def test_an_answer_depends_on_the_frames_in_reach_and_no_others():
    model = PerFrameNet(
        3, FrameTransformerStream(8, 2, 0), FrameCNNStream(8, 0), 0.5, PARENTS, False, 0
    )
    rng, frames = np.random.default_rng(0), PAST + FUTURE + 3
    x = rng.normal(size=(frames, 2, 3, 2)).astype(np.float32)
    shapes = jax.eval_shape(model.init, jax.random.key(0), x[None])
    variables = jax.tree.map(lambda s: rng.normal(0, 0.3, s.shape).astype(np.float32), shapes)
    variables["batch_stats"] = jax.tree.map(lambda a: 1 + abs(a), variables["batch_stats"])
    changed = x + np.eye(frames, dtype=np.float32)[..., None, None, None] * x[::-1]
    for logits in jax.jit(model.apply)(variables, np.concatenate([x[None], changed])).values():
        moved = np.abs(logits[1:, 1] - logits[0, 1]).max(axis=1) > 1e-6
        assert np.flatnonzero(moved)[[0, -1]].tolist() == [1, 1 + PAST + FUTURE]


@pytest.mark.parametrize("seed", range(20))
def test_the_decoder_finds_the_best_of_all_paths(seed):
    logs = np.log(np.random.default_rng(seed).dirichlet([0.5] * 3, 7))

    def score(path):
        return logs[range(7), path].sum() - 0.8 * np.count_nonzero(np.diff(path, prepend=0))

    best = max(itertools.product(range(3), repeat=7), key=score)
    decoder, labels = Decoder("012", 0.8), np.zeros(7, int)
    for part in np.split(logs, [seed % 7]):
        decoder.feed(part)
    for segment in decoder.segments(min_confidence=0):
        labels[segment.start : segment.end] = label = int(segment.label)
        assert segment.confidence == pytest.approx(
            np.exp(logs[segment.start : segment.end, label]).mean()
        )
    assert tuple(labels) == best


@pytest.mark.parametrize("stride", [0.4, 1, 1.5, 3])
def test_steps_do_not_depend_on_how_the_frames_arrive(stride):
    rng = np.random.default_rng(0)
    poses = (np.arange(1.0, 121)[:, None, None, None] * np.ones((2, 3, 2))).astype(np.float32)
    poses[rng.random(120) < 0.3, 1] = poses[60:100, 1] = 0
    whole = Sampler(stride).feed(poses)
    np.testing.assert_allclose(whole[:, 0, 0, 0], np.arange(0, 119.01, stride) + 1, rtol=1e-6)
    assert whole[round(20 / stride) : round(24 / stride), 1].any()
    assert not whole[round(80 / stride) : round(98 / stride), 1].any()
    for cuts in (np.arange(1, 120), np.unique(rng.integers(1, 120, 9))):
        sampler = Sampler(stride)
        parts = [sampler.feed(part) for part in np.split(poses, cuts)]
        np.testing.assert_allclose(np.concatenate(parts), whole, rtol=1e-6)


def test_windows_carry_their_frames_labels_and_find_rare_classes():
    poses = (np.arange(9000.0)[:, None, None, None] + np.ones((1, 1, 2))).astype(np.float32)
    segments = np.array([[1000, 4000, 1], [7000, 7020, 2]])
    windows = Windows([poses], [segments], Preprocessing(40, 2, False), 200, 1, 0, 2.0, 1.4)
    batch, labels = windows.at(3)
    frames = np.round(batch[:, PAST:-FUTURE, 0, 0, 0] - 1)
    expected = sum(label * ((frames >= start) & (frames < end)) for start, end, label in segments)
    np.testing.assert_array_equal(labels, expected)
    assert 0.15 < (labels == 2).any(axis=1).mean() < 0.35
    np.testing.assert_array_equal(windows.at(3, slice(50, 60))[0], batch[50:60])


def test_segment_f1_matches_each_true_segment_once():
    true = np.array([[0, 10, 1], [20, 30, 1], [40, 50, 2]])
    found = np.array([[0, 5, 1], [5, 10, 1], [20, 23, 1], [40, 50, 1]])
    metrics = measure_timelines([(100, true, found)], ["background", "a", "b"])
    assert (metrics["f1_50"], metrics["f1_25"], metrics["frame_accuracy"]) == (2 / 7, 4 / 7, 0.83)
    assert metrics["per_class"]["a"]["precision_50"] == 1 / 4
    assert metrics["per_class"]["b"]["recall_50"] == 0


def test_live_slots_keep_the_two_main_people():
    rng = np.random.default_rng(0)
    body, slots = rng.normal(size=(10, 2)), LiveSlots(2, has_score=False)
    speck = 0.05 * body + 40
    for frame in range(40):
        people = np.array([body + 0.05 * frame, body + np.array([9, 0])], np.float32)
        seen = [speck, *people[: 1 if frame in (0, 20, 21) else 2]]
        placed = slots.place(rng.permutation(np.array(seen, np.float32)))
        people[1] *= frame not in (20, 21)
        if frame > 5:
            np.testing.assert_array_equal(placed, people)

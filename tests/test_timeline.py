"""The cutting and voting, with a classifier that is always right."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from tests.pose_files import walkers
from thct_jax.data.measures import TrainingStatistics
from thct_jax.skeletons import SBU, Layout
from thct_jax.timeline.voting import find_segments

CLASSES = ["left", "right"]
RUN = SimpleNamespace(
    classes=CLASSES,
    layout=Layout((SBU, SBU)),
    typical=TrainingStatistics(24, 50.0, least_movement=0.2),
)


def recording(*parts):
    """From (speed, frames). At a speed of None nobody is there."""
    speeds = np.concatenate([np.full(frames, speed, float) for speed, frames in parts])
    poses = walkers(1) + np.nancumsum(speeds)[:, None, None, None] * [1, 0, 0]
    poses += np.random.default_rng(0).normal(0, 0.3, poses.shape)
    return np.where(np.isnan(speeds)[:, None, None, None], 0, poses).astype(np.float32)


def by_direction(clips):
    right = np.array([(np.diff(clip[:, 0, 0, 0]) > 0).mean() for clip in clips])
    return np.stack([1 - right, right], axis=1)


def test_segments_end_at_empty_and_still_frames_and_where_the_label_changes():
    parts = [(None, 30), (5, 20), (0, 2000), (-5, 100), (5, 100), (None, 5), (0, 40), (-5, 30)]
    segments = find_segments(recording(*parts), RUN, by_direction, 0.5)
    assert [segment.label for segment in segments] == ["right", "left", "right", "left"]
    expected = [(30, 50), (2050, 2150), (2150, 2250), (2295, 2325)]
    np.testing.assert_allclose([(s.start, s.end) for s in segments], expected, atol=4)
    assert segments[0].confidence == pytest.approx(1)


def test_nothing_confident_gets_no_label():
    undecided = recording((5, 100))
    assert find_segments(undecided, RUN, lambda clips: np.full((len(clips), 2), 0.5), 0.6) == []


def test_memory_does_not_grow_with_the_recording():
    peaks = []
    for frames in (5000, 50000):
        poses = recording((5, frames))
        tracemalloc.start()
        (segment,) = find_segments(poses, RUN, by_direction, 0.5)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (segment.start, segment.end) == (0, frames)
    assert peaks[1] < 1.2 * peaks[0]

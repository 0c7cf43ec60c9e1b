"""Statistics of clips: their length, body size and amount of movement."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from thct_jax.data.gaps import drop_empty_frames
from thct_jax.data.joints import body_sizes, seen_joints

_SAMPLED_PARTS, _PART_FRAMES = 32, 512


@dataclasses.dataclass(frozen=True)
class TrainingStatistics:
    """Statistics of the training clips, with which new recordings are compared."""

    frames: int
    body_size: float  # In the data's units.
    least_movement: float  # The `movement` of the calmest clips, over `lag` frames.
    paces: tuple[float, ...] = ()  # The least and the greatest `pace`, where they were measured.

    @property
    def lag(self) -> int:
        return max(self.frames // 8, 1)

    @classmethod
    def of(
        cls, clips: Sequence[np.ndarray], recordings: Sequence[np.ndarray] = ()
    ) -> "TrainingStatistics":
        """Measures clips of coordinates [any T, M, V, C], which may be cut from `recordings`."""
        spans = [np.ptp(rows) + 1 for clip in clips if len(rows := occupied_frames(clip))]
        frames, clips = int(np.median(spans or [1])), [drop_empty_frames(clip) for clip in clips]
        size = float(np.median([body_sizes(clip[None]) for clip in clips]))
        lag = cls(frames, size, 0).lag
        calmest = np.quantile([np.median(movement(clip, lag)) for clip in clips], 0.05)
        paces = [pace(points, lag) for points in recordings or clips]
        return cls(frames, size, float(calmest), (min(paces), max(paces)))


def occupied_frames(poses: np.ndarray) -> np.ndarray:
    """The indices of the frames of [T, M, V, C] with somebody in them."""
    return np.flatnonzero(poses.any(axis=(1, 2, 3)))


def movement(points: np.ndarray, lag: int) -> np.ndarray:
    """[T, M, V, C] to [T]: how far joints are from where they were and will be, in body sizes.

    The lesser of the two distances counts, so a still frame beside a moving one is still.
    """
    seen, sizes = seen_joints(points), body_sizes(points[:, None])
    both = seen[lag:] & seen[:-lag]
    steps = (points[lag:] - points[:-lag]) * both[..., None]
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN: there is nobody to compare.
        distances = np.sqrt(np.einsum("tmvc,tmvc->t", steps, steps) / both.sum((1, 2)))
        unknown = np.full(min(lag, len(points)), np.nan)
        least = np.fmin(np.append(unknown, distances), np.append(distances, unknown))
        return np.nan_to_num(least / sizes, posinf=0)


def pace(points: np.ndarray, lag: int) -> float:
    """The `movement` of the most active frames, in a sample of a long recording."""
    starts = range(0, len(points), _PART_FRAMES)
    sample = starts[:: -(-len(starts) // _SAMPLED_PARTS)]
    parts = [movement(points[start : start + _PART_FRAMES], lag) for start in sample]
    return float(np.quantile(np.concatenate(parts), 0.98))

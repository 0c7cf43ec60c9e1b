"""Finding false detections that stood in for a missed person, in poses without confidences."""

import numpy as np

from thct_jax.tracking.bodies import Bodies

_SHRUNKEN = 0.6  # A body with less than this share of its neighbours' size is false.
_NEIGHBOURS = 6  # A body is compared with this many bodies on each side of it.
_MIN_SPREAD = 0.1  # Joints that spread less than this share of their body do not show its size.


def are_false_positives(rows: np.ndarray, bodies: Bodies) -> np.ndarray:
    """Which of a slot's bodies, in order of time, are much smaller than those before and after.

    Sizes are compared over shared joints, so a partly hidden body is not taken for a false one.
    """
    is_false = np.ones(len(rows), bool)
    if len(rows):
        padded = np.pad(rows, _NEIGHBOURS, mode="reflect")
        windows = np.lib.stride_tricks.sliding_window_view(padded, _NEIGHBOURS)
        largest = windows[np.arange(len(windows)), bodies.sizes[windows].argmax(axis=1)]
        for side in (largest[: len(rows)], largest[-len(rows) :]):
            is_false &= bodies.sizes[rows] < _SHRUNKEN * bodies.sizes[side]
            is_false[is_false] = _are_shrunken(rows[is_false], side[is_false], bodies)
    return is_false


def _are_shrunken(rows: np.ndarray, others: np.ndarray, bodies: Bodies) -> np.ndarray:
    shares = (bodies.weights[rows] * bodies.weights[others])[:, None]
    shares /= shares.sum(axis=2, keepdims=True)
    points = bodies.points[np.stack([rows, others])]
    offsets = points - np.vecdot(shares, points)[..., None]
    own, other = np.sqrt(np.vecdot(shares, offsets**2).sum(axis=2))
    return (own < _SHRUNKEN * other) & (other > _MIN_SPREAD * bodies.sizes[others])

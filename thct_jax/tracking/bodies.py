"""What tracking needs to know of a body: one person, hand or animal in one frame."""

from typing import NamedTuple

import numpy as np

_DIAGONAL = 3.5  # A standing person's box has a diagonal of this many standard deviations.
_UNSEEN = 1e-4  # The weight of an unseen joint, as a share of its body's confidence.
_TINY = 1e-30
_BLOCK = 4096  # Bodies measured at once, which bounds the temporary arrays.


class Bodies(NamedTuple):
    """Arrays with the same leading axes. Here C counts coordinates alone."""

    # An unseen joint lies at the centre and weighs next to nothing, so that two bodies without a
    # joint in common can still be compared.
    points: np.ndarray  # [..., C, V], since NumPy is slow over a short last axis.
    weights: np.ndarray  # [..., V]
    centres: np.ndarray  # [..., C]
    sizes: np.ndarray  # [...]: the unit of every distance, so the file's own does not matter.
    confidences: np.ndarray  # [...]: the mean over all joints, with 0 for an unseen one.

    def take(self, index: int | np.ndarray) -> "Bodies":
        return Bodies(*[array[index] for array in self])


def measure(bodies: np.ndarray, has_score: bool | None) -> Bodies:
    """Describes [D, V, C] bodies, of which none is empty."""
    measured = _measure_block(bodies[:_BLOCK], has_score)
    if len(bodies) > _BLOCK:
        measured = Bodies(*[np.empty((len(bodies), *part.shape[1:])) for part in measured])
        for start in range(0, len(bodies), _BLOCK):
            block = slice(start, start + _BLOCK)
            for whole, part in zip(measured, _measure_block(bodies[block], has_score), strict=True):
                whole[block] = part
    if bodies.shape[1] == 1 and len(bodies):
        # A point has no size, so it is given a tenth of the scene's.
        measured.sizes[:] += lengths(np.ptp(measured.centres, axis=0)) / 10
    return measured


def is_seen(bodies: np.ndarray, has_score: bool | None) -> np.ndarray:
    """[D]: which of [D, V, C] bodies have a joint that was seen."""
    return np.asarray((bodies[..., -1:] > 0 if has_score else bodies).any(axis=(1, 2)))


def _measure_block(bodies: np.ndarray, has_score: bool | None) -> Bodies:
    channels = bodies.transpose(0, 2, 1).astype(float, order="C")
    points = channels[:, : -1 if has_score else 3]
    weights = np.maximum(channels[:, -1], 0) if has_score else channels.any(axis=1).astype(float)
    confidences = weights.mean(axis=1)
    shares = (weights / weights.sum(axis=1, keepdims=True))[:, None]
    centres = np.vecdot(shares, points)
    variances = np.vecdot(shares, (points - centres[..., None]) ** 2).sum(axis=1)
    points = np.where(shares > 0, points, centres[..., None])
    weights += _UNSEEN * confidences[:, None]
    return Bodies(points, weights, centres, _DIAGONAL * np.sqrt(variances) + _TINY, confidences)


def lengths(vectors: np.ndarray) -> np.ndarray:
    """Along the last axis. This is quicker than `np.linalg.norm`."""
    return np.sqrt(np.vecdot(vectors, vectors))

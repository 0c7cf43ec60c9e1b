"""How a data set's clips may be turned, mirrored or reordered without changing their class.

All poses here are a sample of the training clips, normalised: [N, T, M, V, C].
"""

import numpy as np
from scipy import linalg
from scipy.spatial.transform import Rotation

from thct_jax.data.joints import seen_joints
from thct_jax.data.views import mirrored
from thct_jax.skeletons import Layout

_FOLDS = 4
_RIDGE = 0.3  # For each feature.
# Shares of two classes' clips that a probe gets right.
_EXCHANGED, _STILL_APART = 0.4, 0.7


def turning(points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """The axis about which clips of one class differ most, and their median angle about it.

    For people before several cameras, that is the vertical.
    """
    order = np.argsort(labels, kind="stable")
    alike = np.flatnonzero(np.diff(labels[order]) == 0)
    if not alike.size:
        return np.array([0.0, 0.0, 1.0]), 0.0
    shapes = _shapes(points).mean(axis=1)[order]
    products = np.einsum("nmva,nmvb->nab", shapes[alike], shapes[alike + 1])
    if points.shape[-1] == 2:
        sines, cosines = products[:, 0, 1] - products[:, 1, 0], np.einsum("naa->n", products)
        return np.array([0.0, 0.0, 1.0]), float(np.median(np.abs(np.arctan2(sines, cosines))))
    # Kabsch's method: the rotation that best lays one shape on the other.
    left, _, right = np.linalg.svd(products)
    left[:, :, -1] *= np.linalg.det(left @ right)[:, None]
    turns = Rotation.from_matrix(left @ right).as_rotvec()
    axis = np.linalg.eigh(turns.T @ turns).eigenvectors[:, -1]
    return axis * np.sign(axis[np.abs(axis).argmax()]), float(np.median(np.abs(turns @ axis)))


def mirror_axis(points: np.ndarray, layout: Layout) -> int:
    """The axis whose mirror changes the mean body least, and so does not turn it upside down."""
    body = _shapes(points).mean(axis=(0, 1, 2))
    changes = [np.square(mirrored(body, axis, layout) - body).sum() for axis in range(len(body.T))]
    return int(np.argmin(changes))


def exchanges_classes(points: np.ndarray, changed: np.ndarray, labels: np.ndarray) -> bool:
    """Does a change make two classes look like each other, as a mirror does to left and right?

    It does if a probe takes each for the other after the change, and if a probe that also learns
    from changed clips finds nothing else to tell them apart.
    """
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    by_chance = 2 / np.sqrt(counts + counts[:, None])
    distances, directions = (
        np.stack([_features(summary(form)) for form in (points, changed)])
        for summary in (_distances, _directions)
    )
    # Also without directions, which hide a difference where people face any way.
    for features in (distances, np.concatenate([distances, directions], axis=-1)):
        features = (features - features.mean(axis=(0, 1))) / (features.std(axis=(0, 1)) + 1e-2)
        before, after = _probe(features[:1], features, labels)
        (regardless,) = _probe(features, features[:1], labels)
        flipped = (after <= _EXCHANGED) & (before - after >= by_chance)
        if (flipped & (regardless < _STILL_APART)).any():
            return True
    return False


def _probe(taught: np.ndarray, scored: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Cross-validates ridge regression on forms of the clips, which are [any forms, N, F].

    Returns [scored forms, a, b]: how well it tells class a from class b, where 0.5 is chance.
    """
    targets = np.eye(labels.max() + 1)[labels]
    shares, scores = targets / targets.sum(axis=0), np.zeros((len(scored), *targets.shape))
    folds = np.argsort(np.argsort(labels, kind="stable")) % _FOLDS
    for fold in range(_FOLDS):
        known = np.concatenate(taught[:, folds != fold])
        wanted, mean = np.tile(shares[folds != fold], (len(taught), 1)), known.mean(axis=0)
        known = known - mean
        gram = known.T @ known + _RIDGE * len(mean) * np.eye(len(mean))
        weights = linalg.solve(gram, known.T @ wanted, assume_a="pos")
        scores[:, folds == fold] = (scored[:, folds == fold] - mean) @ weights
    right = shares.T @ ((scores * targets).sum(axis=-1, keepdims=True) > scores)
    return (right + right.swapaxes(1, 2)) / 2


def _centres(points: np.ndarray) -> np.ndarray:
    counts = seen_joints(points).sum(axis=-1)[..., None, None]
    return points.sum(axis=-2, keepdims=True) / np.maximum(counts, 1, dtype=np.float32)


def _shapes(points: np.ndarray) -> np.ndarray:
    return (points - _centres(points)) * seen_joints(points)[..., None]


def _directions(points: np.ndarray) -> list[np.ndarray]:
    """Where each joint is, and which way it moves."""
    return [_shapes(points).mean(axis=1), _centres(points).mean(axis=1), _trend(points)]


def _distances(points: np.ndarray) -> list[np.ndarray]:
    """How far each joint moves, and how near it comes to the next body. No view changes these."""
    shapes, partners = _shapes(points), np.roll(_centres(points), 1, axis=2).mean(1, keepdims=True)
    apart = np.linalg.norm(points - partners, axis=-1) * seen_joints(points)
    moves = [np.linalg.norm(part.std(axis=1), axis=-1) for part in (shapes, points)]
    return [*moves, apart.min(axis=1), _trend(apart)]


def _trend(values: np.ndarray) -> np.ndarray:
    time = np.linspace(-1, 1, values.shape[1], dtype=np.float32)
    return np.einsum("t,nt...->n...", time, values) / len(time)


def _features(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)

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
_TOLD_APART, _EXCHANGED = 0.7, 0.4  # The shares of two classes' clips that a probe gets right.
_LEAST_CLIPS = 2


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

    A linear probe learns from some of the clips, and scores the others before and after it.
    """
    classes, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    targets = np.eye(len(classes))[labels]
    features = np.stack([_summary(points), _summary(changed)])
    features = (features - features[0].mean(axis=0)) / (features.std(axis=(0, 1)) + 1e-2)
    folds = np.argsort(np.argsort(labels, kind="stable")) % _FOLDS
    scores = np.zeros((2, *targets.shape))
    for fold in range(_FOLDS):
        known = features[0, folds != fold]
        gram = known.T @ known + _RIDGE * len(known.T) * np.eye(len(known.T))
        weights = linalg.solve(gram, known.T @ (targets / counts)[folds != fold], assume_a="pos")
        scores[:, folds == fold] = features[:, folds == fold] @ weights
    # For classes a and b: the share of a's clips that score higher for a than for b.
    before, after = (targets / counts).T @ ((scores * targets).sum(-1, keepdims=True) > scores)
    flipped = (before >= _TOLD_APART) & (after <= _EXCHANGED) & (counts >= _LEAST_CLIPS)[:, None]
    return bool((flipped & flipped.T).any())


def _centres(points: np.ndarray) -> np.ndarray:
    counts = seen_joints(points).sum(axis=-1)[..., None, None]
    return points.sum(axis=-2, keepdims=True) / np.maximum(counts, 1, dtype=np.float32)


def _shapes(points: np.ndarray) -> np.ndarray:
    return (points - _centres(points)) * seen_joints(points)[..., None]


def _summary(points: np.ndarray) -> np.ndarray:
    """[N, F]: where each joint is, how much it moves, and which way."""
    shapes, centres = _shapes(points), _centres(points)
    time = np.linspace(-1, 1, points.shape[1], dtype=np.float32)
    parts = [
        shapes.mean(axis=1),
        np.linalg.norm(shapes.std(axis=1), axis=-1),
        np.einsum("t,ntmvc->nmvc", time, points) / len(time),
        centres.mean(axis=1),
        np.linalg.norm(centres.std(axis=1), axis=-1),
    ]
    return np.concatenate([part.reshape(len(points), -1) for part in parts], axis=1)

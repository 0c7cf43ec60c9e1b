"""An upright, flat view of any clip, for the report and for animations."""

import numpy as np

from thct_jax.skeletons import H2O_OBJECT, Layout, Skeleton

ASPECT = 4 / 3  # The view's width over its height.
_MARGIN = 0.07
_OBLIQUE = np.radians(25)  # Seen exactly from the side, a body's left hides its right.
_COLOURS = ("#2f74d0", "#e5622b", "#1d9a78", "#a35bc9", "#b8900f", "#d6488a")


def entity_colour(entity: int) -> str:
    return _COLOURS[entity % len(_COLOURS)]


def project(poses: np.ndarray, layout: Layout, max_frames: int) -> np.ndarray:
    """Turns [T, M, V, C] into at most `max_frames` of [M, V, 2], with NaN for an absent joint.

    The result fits a view of ASPECT by 1, with y pointing down.
    """
    poses = poses[np.linspace(0, len(poses) - 1, min(len(poses), max_frames)).round().astype(int)]
    present = poses.any(axis=-1)
    view = np.full((*present.shape, 2), np.nan)
    if not present.any():
        return view
    points = poses[..., : layout.coordinates].astype(np.float64)
    flat = points[present] @ _view_axes(points, present, layout)

    # A few stray joints must not shrink the whole scene.
    low, high = np.quantile(flat, [0.002, 0.998], axis=0)
    size = np.array([ASPECT, 1])
    extent = ((high - low) / (size - 2 * _MARGIN)).max() or 1
    view[present] = np.clip((flat - (low + high) / 2) / extent + size / 2, 0, size)
    return view


def visible_bones(joints: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """The [bones, 2 ends, 2] of one entity's projected [V, 2], where both ends are present."""
    # The spokes from a box's centre would hide its shape.
    edges = skeleton.extra_edges if skeleton == H2O_OBJECT else skeleton.edges
    bones = joints[np.array(edges, int).reshape(-1, 2)]
    return bones[np.isfinite(bones).all(axis=(1, 2))]


def _view_axes(points: np.ndarray, present: np.ndarray, layout: Layout) -> np.ndarray:
    """The directions that are right and down on the screen, as the columns of [C, 2]."""
    count = np.maximum(present.sum(axis=2), 1)[..., None, None]
    offsets = (points - points.sum(axis=2, keepdims=True) / count) * present[..., None]

    # The joints without a mirror image (head, neck, spine) lie above a body's centre.
    headwards = np.zeros(layout.coordinates)
    for entity, skeleton in enumerate(layout.skeletons):
        if skeleton.mirror_pairs:
            midline = np.delete(offsets[:, entity], np.ravel(skeleton.mirror_pairs), axis=1)
            headwards += midline.sum(axis=(0, 1))
    if layout.coordinates == 2:  # As in an image, unless that stands people on their heads.
        return np.diag([1.0, -1.0 if headwards[1] > 0 else 1.0])

    up = _longest_axis(offsets[present])
    # In an unknown skeleton, the end farther from the centre (feet, or a wrist) is the lower.
    if (headwards @ up or -np.sum((offsets @ up) ** 3)) < 0:
        up = -up
    scene = points[present] - points[present].mean(axis=0)
    level = np.linalg.svd(up[None])[2][1:]  # Two directions at right angles to it.
    widest = _longest_axis(scene @ level.T) @ level
    right = np.cos(_OBLIQUE) * widest + np.sin(_OBLIQUE) * np.cross(up, widest)
    return np.stack([right * np.sign(right[np.abs(right).argmax()]), -up], axis=1)


def _longest_axis(centred: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(centred.T @ centred)[1][:, -1]

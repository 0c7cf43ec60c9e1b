"""Warnings about input that differs from a run's training data in size, roles or pace."""

import numpy as np

from thct_jax.clip import Clip
from thct_jax.data.joints import body_sizes
from thct_jax.data.matching import entity_order
from thct_jax.data.measures import pace
from thct_jax.runs.run import Run
from thct_jax.timeline.voting import is_moving, stillness_threshold

_SIZE_TOLERANCE = 8  # Feet for metres are within this factor, and centimetres are not.
_MEASURED_FRAMES = 64
_PACE_TOLERANCE = 1.5  # A factor on the slowest and the fastest pace in training.


def size_warning(run: Run, poses: np.ndarray) -> tuple[str | None, bool]:
    """A warning if the bodies are absent or in another unit, and whether they still get a label."""
    if not poses.any():
        return "There is nobody in the clip, so it gets no label.", False
    size = _body_size(run, poses)
    if _is_usual(run, size):
        return None, True
    rescaled = bool(_is_rescaled(run, size))
    outcome = "The model rescales each clip" if rescaled else "The clip gets no label"
    return (
        f"Bodies measure {size:.3g} here and measured {run.typical.body_size:.3g} in training. "
        f"{outcome}; check its units."
    ), rescaled


def may_get_label(run: Run, poses: np.ndarray) -> np.ndarray:
    """What `size_warning` decides, in a form that an export can trace."""
    size = _body_size(run, poses)
    return poses.any() & (_is_usual(run, size) | _is_rescaled(run, size))


def _body_size(run: Run, poses: np.ndarray) -> np.ndarray:
    """Measured in an even sample of the frames that have somebody in them."""
    xp, occupied = poses.__array_namespace__(), poses.any(axis=(1, 2, 3))
    count = occupied.sum()
    ranks = np.arange(_MEASURED_FRAMES) * -(-count // _MEASURED_FRAMES)
    frames = xp.argsort(~occupied, stable=True).take(ranks, mode="clip")
    sample = poses[frames] * (ranks < count)[:, None, None, None]
    return body_sizes(sample[None, ..., : run.layout.coordinates])[0]


def _is_usual(run: Run, size: np.ndarray) -> np.ndarray:
    usual = run.typical.body_size
    return (usual / _SIZE_TOLERANCE <= size) & (size <= usual * _SIZE_TOLERANCE)


def _is_rescaled(run: Run, size: np.ndarray) -> np.ndarray:
    return (size > 0) & (size < np.inf) & run.preprocessing.normalise


def is_frozen(run: Run, poses: np.ndarray) -> bool:
    """Is the clip still throughout, although even the calmest training clips move?"""
    if stillness_threshold(run) >= run.typical.least_movement or len(poses) <= run.typical.lag:
        return False
    return not is_moving(poses, run).any()


def roles_warning(run: Run, clip: Clip) -> str | None:
    """Order matters only to a model that was trained without shuffling its entities."""
    names, roles = clip.entity_names, run.layout.entity_names
    if run.config.augment.shuffle_entities or not names or not roles or entity_order(names, roles):
        return None
    return (
        f"The model tells {', '.join(roles)} apart, but the clip has {', '.join(names)}, so "
        "they are taken in that order. Rename them if it is wrong."
    )


def pace_warning(run: Run, poses: np.ndarray) -> str | None:
    """Without both frame rates, only the movement can show that they differ."""
    if not run.typical.paces:
        return None
    slowest, fastest = run.typical.paces
    own = pace(poses[..., : run.layout.coordinates], run.typical.lag)
    is_usual = slowest / _PACE_TOLERANCE <= own <= fastest * _PACE_TOLERANCE
    if is_usual or own <= stillness_threshold(run):
        return None
    return (
        f"Bodies move much {'more' if own > fastest else 'less'} from frame to frame than in "
        "training, so the frame rate may be another. "
        + ("Give --fps." if run.layout.fps else "Give --fps here, and when you prepare the data.")
    )

"""Which entities, joints and frames gave a clip its label.

It changes parts of the clip and watches the scores, so it works with any network.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from thct_jax.clip import Clip
from thct_jax.data.measures import seen_joints

if TYPE_CHECKING:
    from thct_jax.inference.predictor import Predictor

_WINDOWS = 8  # The frames are divided into this many windows.
_MAX_FRAMES = 1000  # A longer clip is thinned out, as the model's preprocessing would do anyway.
_MIN_MOTION_SHARE = 0.2  # If motion gives less of the label's log odds, the posture decided.

LogOdds = Callable[[np.ndarray], float]  # From poses to the log odds of the label.


def attribute(predictor: "Predictor", poses: np.ndarray, label: str) -> np.ndarray:
    """Weights [T, M, V] from 0 to 1, for poses that have the run's layout."""
    seen = seen_joints(poses)
    if len(predictor.classes) < 2 or not seen.any():
        return np.zeros(seen.shape, np.float32)
    index, has_score = predictor.classes.index(label), predictor.run.layout.has_score

    def log_odds(changed: np.ndarray) -> float:
        (logits,) = predictor.logits(predictor.preprocess([Clip(changed, label, has_score)]))
        return logits[index] - np.logaddexp.reduce(np.delete(logits, index))

    step = -(-len(poses) // _MAX_FRAMES)
    weights = _importances(log_odds, poses[::step]).repeat(step, axis=0)[: len(poses)] * seen
    return (weights / (weights.max() or 1)).astype(np.float32)


def _importances(log_odds: LogOdds, poses: np.ndarray) -> np.ndarray:
    """Each joint's importance, spread over time by the importance of its entity's windows."""
    frames, entities, joints, _ = poses.shape
    seen = seen_joints(poses)[..., None]
    median = np.ma.median(np.ma.array(poses, mask=np.broadcast_to(~seen, poses.shape)), axis=0)
    still = (median.filled(0) * seen).astype(np.float32)
    whole, frozen = log_odds(poses), log_odds(still)
    each_joint = np.eye(entities * joints, dtype=bool).reshape(-1, 1, entities, joints, 1)
    if whole - frozen < _MIN_MOTION_SHARE * abs(whole):
        losses = [max(whole - log_odds(poses * ~joint), 0) for joint in each_joint]
        return np.broadcast_to(np.reshape(losses, (entities, joints)), (frames, entities, joints))

    def importance(parts: Iterable[np.ndarray]) -> np.ndarray:
        """What is lost if a part alone stays still, plus what is gained if it alone moves."""
        gains = [
            log_odds(np.where(part, poses, still)) - log_odds(np.where(part, still, poses))
            for part in parts
        ]
        return np.maximum(np.array(gains) + whole - frozen, 0)

    by_joint = importance(each_joint).reshape(entities, joints)
    count = min(_WINDOWS, frames)
    windows = np.arange(frames) * count // frames
    by_window = importance(
        np.outer(windows == window, entity)[..., None, None]
        for window in range(count)
        for entity in np.eye(entities, dtype=bool)
    ).reshape(count, entities)
    by_window += ~by_window.any(axis=0)  # No moment stands out, so all count.
    return (by_window / by_window.sum(axis=0))[windows, :, None] * by_joint

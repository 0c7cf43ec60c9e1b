"""From the bodies in a whole recording to a clip's poses."""

from typing import NamedTuple

import numpy as np

from thct_jax.tracking.bodies import is_seen, measure
from thct_jax.tracking.false_positives import are_false_positives
from thct_jax.tracking.joining import join_tracklets
from thct_jax.tracking.linking import link_frames
from thct_jax.tracking.slots import fill_slots

_PLACEHOLDER = 0.2  # An id that repeats in more than this share of its frames names nobody.
_CROWD_FRAMES = 30  # Further bodies that are in fewer frames than this are false detections.
MAX_CROWD = 16


class AtLeast(int):
    """A number of entities that grows to all those who are in view at once for a while."""


class Placed(NamedTuple):
    poses: np.ndarray  # [T, entities, V, C]; float64 if the bodies were, and otherwise float32.
    ids: np.ndarray  # [entities]: the id that fills most of each slot, or -1.


def slots_for(entities: int, in_view: np.ndarray) -> int:
    """How many entities to keep, given the number of bodies in each frame."""
    if not isinstance(entities, AtLeast):
        return entities
    crowd = np.sort(in_view)[-min(_CROWD_FRAMES, len(in_view))]
    return int(max(entities, min(crowd, MAX_CROWD)))


def follow_people(
    frames: np.ndarray,
    bodies: np.ndarray,
    length: int,
    entities: int,
    *,
    ids: np.ndarray | None = None,
    has_score: bool | None = True,
) -> Placed:
    """The main people among [D, V, C] bodies in any order, each in one slot.

    `frames` [D] count from 0. `ids` [D] are a tool's own, and negative where it gave none. Slots
    are in order of id, or else of appearance and then from left to right.
    """
    kept = np.flatnonzero(is_seen(bodies, has_score))
    ids = np.full(len(bodies), -1) if ids is None else np.asarray(ids, int)
    frames, ids = frames[kept].astype(int), ids[kept]
    measured = measure(bodies[kept], has_score)
    ids = _usable_ids(frames, ids, measured.confidences)
    tracklets = ids if (ids >= 0).all() else link_frames(frames, measured, ids)
    if not (single := tracklets >= 0).all():
        kept, frames, ids, tracklets = kept[single], frames[single], ids[single], tracklets[single]
        measured = measured.take(single)
    tracks = join_tracklets(frames, tracklets, measured)
    rows = fill_slots(frames, tracks, measured, length, entities)
    if not has_score:
        for slot in rows.T:
            times = np.flatnonzero(slot >= 0)
            is_false = are_false_positives(slot[times], measured) & (ids[slot[times]] < 0)
            slot[times[is_false]] = -1
    return _place(rows, bodies, kept, ids)


def join_ids(
    frames: np.ndarray, bodies: np.ndarray, ids: np.ndarray, *, has_score: bool | None = True
) -> np.ndarray:
    """`ids` [D], where one that takes over from another is replaced by the earlier one.

    Empty bodies play no part, so a new id may land in a frame where the old one has an empty body.
    """
    seen = is_seen(bodies, has_score) & (ids >= 0)
    distinct, indices = np.unique(ids, return_inverse=True)
    if np.bincount(frames[seen]).max(initial=0) < len(np.unique(indices[seen])):
        measured = measure(bodies[seen], has_score)
        distinct[indices[seen]] = join_tracklets(frames[seen], ids[seen], measured)
    return distinct[indices]


def keep_main(poses: np.ndarray, entities: int, has_score: bool | None = None) -> Placed:
    """The main entities of [T, any M, V, C], in the same order and padded with absent ones.

    The ids are places along M.
    """
    kept = np.arange(poses.shape[1])
    if len(kept) > entities:
        present = poses.any(axis=(2, 3))
        if present.any(axis=0).sum() > entities:
            frames, ids = np.nonzero(present)
            return follow_people(
                frames, poses[present], len(poses), entities, ids=ids, has_score=has_score
            )
        kept = np.sort(np.argsort(~present.any(axis=0), kind="stable")[:entities])
        poses = poses[:, kept]
    if missing := entities - len(kept):
        poses = np.pad(poses, [(0, 0), (0, missing), (0, 0), (0, 0)])
    return Placed(poses, np.pad(kept, (0, missing), constant_values=-1))


def _usable_ids(frames: np.ndarray, ids: np.ndarray, confidences: np.ndarray) -> np.ndarray:
    """`ids`, where only the surest body of a frame keeps an id that repeats in it.

    Some tools give everybody one id when they do not track. Nobody keeps such an id.
    """
    order = np.lexsort((-confidences, frames, ids))
    repeats = np.zeros(len(ids), bool)
    repeats[order[1:]] = (np.diff(ids[order]) == 0) & (np.diff(frames[order]) == 0)
    distinct, indices = np.unique(ids, return_inverse=True)
    is_placeholder = np.bincount(indices, repeats) > _PLACEHOLDER * np.bincount(indices, ~repeats)
    if len(distinct) == 1 and repeats.any():
        is_placeholder[:] = True
    return np.where(repeats | is_placeholder[indices], -1, ids)


def _place(rows: np.ndarray, bodies: np.ndarray, kept: np.ndarray, ids: np.ndarray) -> Placed:
    """`rows` [T, entities] and `ids` refer to `bodies[kept]`."""
    dtype = np.float64 if bodies.dtype == np.float64 else np.float32
    poses = np.zeros((*rows.shape, *bodies.shape[1:]), dtype)
    poses[rows >= 0] = bodies[kept[rows[rows >= 0]]]
    slot_ids = np.full(rows.shape[1], -1)
    for slot, column in enumerate(rows.T):
        own = ids[column[column >= 0]]
        values, counts = np.unique(own[own >= 0], return_counts=True)
        if len(values):
            slot_ids[slot] = values[counts.argmax()]
    return Placed(poses, slot_ids)

"""Joining the tracklets of one person, with the hindsight that a whole recording gives."""

import numpy as np

from thct_jax.tracking.bodies import Bodies, lengths
from thct_jax.tracking.matching import MAX_GAP, compare_rows, expect, match_affinity

_HORIZON = 300  # The longest absence that is bridged, in frames.
_REACH = 3.0  # Bodies further apart than this many sizes are not even compared.
_CANDIDATES = 8  # A tracklet is compared with at most this many others, the most recent.
_STRIDE = 5  # A velocity is measured over this many bodies.
_BLOCK = 4096  # Pairs compared at once.


def join_tracklets(frames: np.ndarray, tracklets: np.ndarray, bodies: Bodies) -> np.ndarray:
    """Each body's track [D], which takes the number of its earliest tracklet.

    A tracklet continues another if it starts about where that was last seen, and if the two are
    never seen in one frame. No tracklet may have two bodies in a frame.
    """
    if not len(tracklets):
        return tracklets
    order = np.lexsort((frames, tracklets))
    numbers, starts, owners = np.unique(tracklets[order], return_index=True, return_inverse=True)
    times, stops = frames[order], np.append(starts[1:], len(order))
    # From here on, a body goes by its place in `order`, and a tracklet by its place in `numbers`.
    tails, heads = _candidates(times, owners, bodies.centres[order], bodies.sizes[order])

    before = np.maximum(tails - _STRIDE, starts[owners[tails]])
    after = np.minimum(heads + _STRIDE, stops[owners[heads]] - 1)
    paths = order[np.stack([before, tails, heads, after], axis=1)]
    blocks = np.split(paths, range(_BLOCK, len(paths), _BLOCK))
    affinities = np.concatenate([_affinities(block, frames, bodies) for block in blocks])

    tracks = np.arange(len(numbers))
    members = {tracklet: [tracklet] for tracklet in tracks.tolist()}
    seen_in = [set(times[start:stop].tolist()) for start, stop in zip(starts, stops, strict=True)]
    used_tails, used_heads = set(), set()
    best_first = np.argsort(-affinities, kind="stable")[: np.count_nonzero(affinities)]
    for tail, head in zip(tails[best_first], heads[best_first], strict=True):
        small, large = sorted(tracks[owners[[tail, head]]], key=lambda track: len(seen_in[track]))
        if (
            tail in used_tails
            or head in used_heads
            or not seen_in[small].isdisjoint(seen_in[large])
        ):
            continue
        used_tails.add(tail)
        used_heads.add(head)
        seen_in[large] |= seen_in[small]
        tracks[members[small]] = large
        members[large] += members.pop(small)
    for group in members.values():
        tracks[group] = min(group, key=lambda tracklet: times[starts[tracklet]])
    joined = np.empty_like(tracklets)
    joined[order] = numbers[tracks[owners]]
    return joined


def _candidates(
    times: np.ndarray, owners: np.ndarray, centres: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a tail, the last body before a gap, and a head, the first body of a tracklet."""
    is_head = np.diff(owners, prepend=-1) != 0
    resumes = np.where(np.roll(is_head, -1), np.inf, np.roll(times, -1))
    tails = np.flatnonzero(resumes > times + 1)
    tails = tails[np.argsort(times[tails], kind="stable")]
    heads = np.flatnonzero(is_head)
    windows = np.searchsorted(times[tails], times[heads, None] - [_HORIZON, 0])
    pairs = []
    for head, (start, stop) in zip(heads, windows, strict=True):
        missing = tails[start:stop][resumes[tails[start:stop]] > times[head]]
        reach = _REACH * np.minimum(sizes[missing], sizes[head])
        near = missing[lengths(centres[missing] - centres[head]) < reach]
        pairs += [(tail, head) for tail in near[-_CANDIDATES:]]
    tails, heads = np.array(pairs, int).reshape(-1, 2).T
    return tails, heads


def _affinities(paths: np.ndarray, frames: np.ndarray, bodies: Bodies) -> list[float]:
    """One for each path, which is a body before a tail, the tail, a head and a body after it."""
    shifts, _, pose_errors = compare_rows(bodies, paths[:, :-1], paths[:, 1:])
    gaps = np.diff(frames[paths])
    velocities = (shifts[:, 0] + shifts[:, 2]) / np.maximum(gaps[:, :1] + gaps[:, 2:], 1)
    tails, heads = paths[:, 1], paths[:, 2]
    known = velocities, bodies.sizes[tails], bodies.confidences[tails], gaps[:, 1].clip(1, MAX_GAP)
    found = shifts[:, 1], pose_errors[:, 1], bodies.sizes[heads], bodies.confidences[heads]
    expectations = map(expect, *(column.tolist() for column in known))
    return list(map(match_affinity, expectations, *(column.tolist() for column in found)))

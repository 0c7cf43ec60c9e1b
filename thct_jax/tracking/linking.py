"""Running the tracker over a whole recording."""

import numpy as np

from thct_jax.tracking.bodies import Bodies
from thct_jax.tracking.matching import DUPLICATE, distances
from thct_jax.tracking.tracker import Tracker

# A frame is unambiguous if each body is within _MAX_STEP sizes of one in the frame before, and
# _MARGIN times as far from all the others.
_MAX_STEP = 0.15
_MARGIN = 2.5
_MIN_RUN = 16  # The tracker skips a run of at least this many unambiguous frames.
_WARM_UP = 6  # It still sees this many at the run's end, to learn poses and velocities again.
_BLOCK = 4096  # Pairs compared at once.


def link_frames(frames: np.ndarray, bodies: Bodies, ids: np.ndarray) -> np.ndarray:
    """Each body's tracklet [D]: its id if it has one, and -1 for a duplicate."""
    order = np.lexsort((*bodies.centres.T[::-1], frames))
    times, starts, counts = np.unique(frames[order], return_index=True, return_counts=True)
    has_ids = (ids >= 0).any()
    # Unambiguous frames are linked many at a time, and the tracker is given the result as if it
    # were an estimator's ids.
    hints, skipped = ids.copy(), np.zeros(len(times), bool)
    chains = []
    for start, stop in () if has_ids else _long_runs(times, counts):
        rows = order[starts[start] : starts[start] + (stop - start) * counts[start]]
        for offset, chain in _unambiguous_chains(rows.reshape(stop - start, -1), bodies):
            hints[chain] = chain[0]
            skipped[start + offset + 1 : start + offset + len(chain) - _WARM_UP] = True
            chains.append(chain)

    fed = order[~skipped.repeat(counts)]
    tracker, start, linked = Tracker(), 0, []
    for time, count in zip(times[~skipped].tolist(), counts[~skipped].tolist(), strict=True):
        rows, start = fed[start : start + count], start + count
        linked += tracker.link(bodies.take(rows), hints[rows].tolist(), time)
    tracks = np.full(len(frames), -1)
    tracks[fed] = linked
    for chain in chains:
        tracks[chain] = tracks[chain[0]]
    return _spread_ids(frames, tracks, ids) if has_ids else tracks


def _long_runs(times: np.ndarray, counts: np.ndarray) -> list[tuple[int, int]]:
    """The start and stop of each long run of consecutive frames with as many bodies in each."""
    return _runs((np.diff(times) == 1) & (np.diff(counts) == 0))


def _runs(links: np.ndarray) -> list[tuple[int, int]]:
    """The start and stop of each long run of items, where `links[i]` ties item i to the next."""
    edges = np.flatnonzero(np.diff(links, prepend=False, append=False)).reshape(-1, 2)
    return [(start, stop + 1) for start, stop in edges.tolist() if stop - start >= _MIN_RUN]


def _unambiguous_chains(rows: np.ndarray, bodies: Bodies) -> list[tuple[int, np.ndarray]]:
    """The unambiguous stretches of `rows` [T, N]: their starts, and their rows by person."""
    count = rows.shape[1]
    size = max(_BLOCK // count**2, 1)
    unambiguous, successors = [], []
    for start in range(0, len(rows) - 1, size):
        block = rows[start : start + size + 1]
        apart = distances(bodies, block[:-1, :, None], block[1:, None])
        steps = apart.min(axis=2, keepdims=True)
        near = apart < np.maximum(_MARGIN * steps, DUPLICATE)
        alone = (near.sum(axis=1) == 1) & (near.sum(axis=2) == 1)
        unambiguous.append((alone & (steps[..., 0] < _MAX_STEP)).all(axis=1))
        successors += apart.argmin(axis=2).tolist()
    chains = []
    for start, stop in _runs(np.concatenate(unambiguous)):
        columns = [list(range(count))]
        for successor in successors[start : stop - 1]:
            columns.append([successor[column] for column in columns[-1]])
        chains.append((start, np.take_along_axis(rows[start:stop], np.array(columns), axis=1)))
    return chains


def _spread_ids(frames: np.ndarray, tracks: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """A body without an id takes the last one in its track, or the first, or else a new one."""
    taken = set(zip(frames.tolist(), ids.tolist(), strict=True))
    backwards = np.argsort(-frames, kind="stable")
    backwards = backwards[ids[backwards] >= 0]
    current = dict(zip(tracks[backwards].tolist(), ids[backwards].tolist(), strict=True))
    spread, unused = ids.copy(), ids.max() + 1
    for body in np.argsort(frames, kind="stable").tolist():
        frame, track = frames.item(body), tracks.item(body)
        if ids[body] >= 0:
            current[track] = ids.item(body)
        elif track >= 0:
            known = track in current and (frame, current[track]) not in taken
            spread[body] = current[track] if known else unused + track
            taken.add((frame, spread.item(body)))
    return spread

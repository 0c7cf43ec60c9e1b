"""Choosing the tracks that fill a clip's slots, and the slot of each."""

import bisect
import collections
from typing import NamedTuple

import numpy as np

from thct_jax.tracking.bodies import Bodies, lengths
from thct_jax.tracking.matching import DUPLICATE, MAX_GAP, compare_rows, distances

_FULL_DURATION = 60  # Beyond this many frames, a longer track does not rank higher.
_FULL_MOTION = 0.1  # Beyond this much movement, in body sizes, a track does not rank higher.
_SAMPLE = 128  # A tracklet is judged by at most this many of its bodies.
_NEGLIGIBLE = 0.04  # A track with less than this share of the best one's weight is false.
_MINOR = 0.3  # One with less than this share has no say in the others' slots.
_CONTEXT = 300  # The best track is the reference for this many frames before and after it.
_NEW_SLOT_DISTANCE = 1.0  # From this many body sizes away, a newcomer prefers an unused slot.
_LOOKAHEAD = 4  # This many later tracklets are considered when a slot is chosen.


class _Tracklet(NamedTuple):
    """A stretch of one track without a long absence."""

    rows: np.ndarray  # Its bodies, in order of time.
    times: np.ndarray  # Their frames.
    track: int
    minor: bool = False

    def part(self, index: slice | np.ndarray) -> "_Tracklet":
        return self._replace(rows=self.rows[index], times=self.times[index])

    @property
    def span(self) -> slice:
        return slice(self.times[0], self.times[-1] + 1)


def fill_slots(
    frames: np.ndarray, tracks: np.ndarray, bodies: Bodies, length: int, entities: int
) -> np.ndarray:
    """[length, entities]: the index of the body in each slot, or -1.

    The most prominent tracks at each time are kept. Slots are in the order of their tracks.
    """
    ranked = _rank(_tracklets(frames, tracks), bodies, length)
    slots = _assign_slots(_select(ranked, bodies, length, entities), bodies, length, entities)
    slots.sort(key=_lowest_track)
    rows = np.full((length, entities), -1)
    for slot, held in enumerate(slots):
        for tracklet in held:
            rows[tracklet.times, slot] = tracklet.rows
    return rows


def _lowest_track(held: list[_Tracklet]) -> float:
    major = [one for one in held if not one.minor]
    return min((one.track for one in major or held), default=np.inf)


def _tracklets(frames: np.ndarray, tracks: np.ndarray) -> list[_Tracklet]:
    order = np.lexsort((frames, tracks))
    ends = (np.diff(tracks[order]) != 0) | (np.diff(frames[order]) > MAX_GAP)
    return [_Tracklet(rows, frames[rows], tracks[rows[0]]) for rows in _split(order, ends)]


def _rank(tracklets: list[_Tracklet], bodies: Bodies, length: int) -> list[_Tracklet]:
    """The most prominent first, and without those too small, unsure and brief to be anybody."""
    strengths = bodies.sizes * bodies.confidences
    strength = np.array([strengths[one.rows].mean() for one in tracklets])
    duration = np.minimum([len(one.rows) / min(length, _FULL_DURATION) for one in tracklets], 1)
    weights = strength * np.sqrt(duration)
    references = np.zeros(length)
    kept, prominences = [], []
    for index in np.argsort(-weights, kind="stable"):
        tracklet, weight = tracklets[index], weights[index]
        reference = references[tracklet.span].min()
        if weight >= _NEGLIGIBLE * reference:
            around = references[
                max(tracklet.times[0] - _CONTEXT, 0) : tracklet.times[-1] + _CONTEXT
            ]
            np.maximum(around, weight, out=around)
            kept.append(tracklet._replace(minor=weight < _MINOR * reference))
            prominences.append(
                strength[index] * duration[index] * (2 + _motion_score(tracklet, bodies))
            )
    return [kept[index] for index in np.argsort(np.negative(prominences), kind="stable")]


def _motion_score(tracklet: _Tracklet, bodies: Bodies) -> float:
    """From 0 to 1: half for any motion, and half for changes of pose, which no pan causes."""
    rows = _sample(tracklet.rows)
    clearest = rows[bodies.confidences[rows].argmax()]
    shifts, _, pose_errors = compare_rows(bodies, clearest, rows)
    size = bodies.sizes[rows].mean()
    travel, change = lengths(shifts - shifts.mean(axis=0)).mean() / size, pose_errors.mean() / size
    return (min((travel + change) / _FULL_MOTION, 1) + min(change / _FULL_MOTION, 1)) / 2


def _select(ranked: list[_Tracklet], bodies: Bodies, length: int, entities: int) -> list[_Tracklet]:
    """The parts of ranked tracklets for which there is room.

    A short opening stays empty: a bystander must not stand in for someone who was briefly missed.
    """
    taken = np.zeros(length, int)
    present = np.full((length, entities), -1)  # The bodies selected so far.
    owners = np.zeros(len(bodies.sizes), int)  # For each of those, its place in `selected`.
    selected: list[_Tracklet] = []
    for tracklet in ranked:
        if taken[tracklet.span].min() == entities:
            continue
        tracklet = tracklet.part(~_duplicated(tracklet, present, owners, bodies))
        if not (count := len(tracklet.rows)):
            continue
        free = taken[tracklet.span] < entities
        if (~free).sum() > MAX_GAP:  # It only stands in for others.
            tracklet = tracklet._replace(minor=True)
        openings = tracklet.times[0] + np.flatnonzero(np.diff(free, prepend=False, append=False))
        for start, stop in np.searchsorted(tracklet.times, openings).reshape(-1, 2):
            if stop - start >= min(MAX_GAP, count / 2):
                part = tracklet.part(slice(start, stop))
                present[part.times, taken[part.times]] = part.rows
                owners[part.rows] = len(selected)
                taken[part.span] += 1
                selected.append(part)
    return selected


def _duplicated(
    tracklet: _Tracklet, present: np.ndarray, owners: np.ndarray, bodies: Bodies
) -> np.ndarray:
    """Which of its bodies lie in a stretch where it mostly duplicates a selected tracklet."""
    concurrent = present[tracklet.times]
    places, others = np.nonzero(concurrent >= 0)[0], concurrent[concurrent >= 0]
    duplicated = np.zeros(len(concurrent), bool)
    order = np.argsort(owners[others], kind="stable")
    for shared in _split(order, np.diff(owners[others[order]]) != 0):
        sample = _sample(shared)
        if np.median(distances(bodies, tracklet.rows[places[sample]], others[sample])) < DUPLICATE:
            duplicated[places[shared[0]] : places[shared[-1]] + 1] = True
    return duplicated


def _split(values: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
    """`values`, cut after each place where `ends` is true."""
    return np.split(values, np.flatnonzero(ends) + 1) if len(values) else []


def _sample(values: np.ndarray) -> np.ndarray:
    return values[:: -(-len(values) // _SAMPLE)]


def _assign_slots(
    selected: list[_Tracklet], bodies: Bodies, length: int, entities: int
) -> list[list[_Tracklet]]:
    """The tracklets of each slot, in order of time.

    The major ones choose first, and in order of time, so that each finds a slot that stays free.
    """
    from scipy.optimize import linear_sum_assignment

    major = sorted((one for one in selected if not one.minor), key=lambda one: one.times[0])
    queue = collections.deque(major + [one for one in selected if one.minor])
    slots: list[list[_Tracklet]] = [[] for _ in range(entities)]
    free = np.ones((length, entities), bool)
    while queue:
        tracklet = queue.popleft()
        room = free[tracklet.times].sum(axis=0)
        if not room.any():
            continue
        choices = np.flatnonzero(room == room.max())
        slot = choices[0]
        if len(choices) > 1:
            # The tracklets that start next need a slot too, and may fit this one better.
            following = [
                queue[index] for index in range(min(len(choices) - 1, len(queue), _LOOKAHEAD))
            ]
            overlapping = [
                one for one in following if not one.minor and one.times[0] < tracklet.span.stop
            ]
            candidates = [tracklet, *overlapping]
            costs = [
                [_slot_cost(one, slots[slot], bodies) for slot in choices] for one in candidates
            ]
            slot = choices[linear_sum_assignment(costs)[1][0]]
        fits = free[tracklet.times, slot]
        if (~fits).sum() >= MAX_GAP:
            queue.append(tracklet.part(~fits))
        tracklet = tracklet.part(fits)
        free[tracklet.span, slot] = False
        bisect.insort(slots[slot], tracklet, key=lambda one: one.times[0])
    return slots


def _slot_cost(tracklet: _Tracklet, held: list[_Tracklet], bodies: Bodies) -> float:
    """How unlike its neighbours in a slot the tracklet is. A returning track gets its old slot.

    It is a squared distance, so that people keep their order when a cut moves them all.
    """
    place = bisect.bisect(held, tracklet.times[0], key=lambda one: one.times[0])
    neighbours = [(one, -1, 0) for one in held[max(place - 1, 0) : place]]
    neighbours += [(one, 0, -1) for one in held[place : place + 1]]
    costs = []
    for other, its_end, own_end in neighbours:
        if other.track == tracklet.track:
            return -1e9
        ends = [other.rows[its_end], tracklet.rows[own_end]]
        centres, sizes = bodies.centres[ends], bodies.sizes[ends]
        distance = lengths(centres[0] - centres[1]) / sizes.max()
        cost = distance**2 + np.log(sizes[0] / sizes[1]) ** 2
        # Whoever is there in the very next frame is the same person, however far they jumped.
        is_cut = abs(other.times[its_end] - tracklet.times[own_end]) == 1
        costs.append(cost / 100 if is_cut else cost)
    return min(costs, default=_NEW_SLOT_DISTANCE**2)

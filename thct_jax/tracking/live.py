"""Keeping the same people in a model's slots as frames come."""

import numpy as np

from thct_jax.tracking.tracker import Track, Tracker

_MIN_HITS = 5  # A track needs this many bodies before it may replace somebody who is missed.
_MIN_SHARE = 0.3  # A track loses its slot if it has less than this share of another's prominence.


class LiveSlots:
    """People keep their slots while they are seen. A free one goes to the largest and surest."""

    def __init__(self, slots: int, has_score: bool):
        self._tracker = Tracker(has_score)
        self._occupants: list[Track | None] = [None] * slots

    def place(self, bodies: np.ndarray) -> np.ndarray:
        """One frame's [any, V, C], in any order, to [slots, V, C]."""
        numbers = self._tracker.update(bodies).tolist()
        alive = self._tracker.tracks
        occupants = self._occupants = [
            track if track in alive else None for track in self._occupants
        ]
        waiting = [track for track in alive if track.number in numbers and track not in occupants]
        chosen = sorted(waiting, key=_prominence, reverse=True)[: occupants.count(None)]
        for track in waiting:  # These are in order of appearance, and then from left to right.
            if track in chosen:
                occupants[occupants.index(None)] = track
        for track in waiting:
            if track not in chosen and track.hits >= _MIN_HITS:
                self._replace_one(track, numbers)

        placed = np.zeros((len(occupants), *bodies.shape[1:]), np.float32)
        for slot, occupant in enumerate(occupants):
            if occupant and occupant.number in numbers:
                placed[slot] = bodies[numbers.index(occupant.number)]
        return placed

    def _replace_one(self, track: Track, numbers: list[int]) -> None:
        """A track that appeared after a slot's occupant vanished may be the same person."""
        now = track.frame
        for slot, occupant in enumerate(self._occupants):
            assert occupant
            took_over = occupant.number not in numbers and now - occupant.frame >= track.hits
            if took_over or _prominence(occupant) < _MIN_SHARE * _prominence(track):
                self._occupants[slot] = track
                return


def _prominence(track: Track) -> float:
    return track.size * track.confidence

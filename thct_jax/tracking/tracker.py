"""Following people one frame at a time, for files and for live input alike."""

import dataclasses
import itertools

import numpy as np

from thct_jax.tracking.bodies import Bodies, is_seen, measure
from thct_jax.tracking.matching import (
    DUPLICATE,
    MAX_GAP,
    Comparison,
    Expectation,
    compare,
    distances,
    expect,
    match_affinity,
)

_POSE_RATE = 0.5  # How much of a track's pose each new body replaces.
_VELOCITY_RATE = 0.15  # How much of its velocity each new body replaces.
_SIZE_RATE = 0.3  # How much of its size and confidence each new body replaces.
_NEW_TRACK_PENALTY = 2.0  # A track's affinities are lowered by this, divided by its hits.
_CONFIDENT = 7.0  # A match with this affinity is accepted without further checks.
_CAMERA_MOTION_MARGIN = 8.0  # Camera motion is assumed if it raises the total affinity by this.
_FRAMES_PER_HIT = 4  # A lost track is kept for this many frames for each hit, up to MAX_GAP.
_MAX_TRACKS = 200  # Past this many, those that have been missed for longest are forgotten.
_SAME_ID = 1e6  # The affinity of a track and a body with the same id.

# Maps the index of a track and the index of a body to the affinity of their match.
_Matches = dict[tuple[int, int], float]


@dataclasses.dataclass(slots=True, eq=False)
class Track:
    """One person so far. Pose, size and confidence are running means, in the terms of `Bodies`."""

    number: int
    id: int  # The latest id that the pose estimator gave it, or -1.
    frame: int  # The last frame in which it was seen.
    hits: int  # How many bodies were matched to it.
    points: np.ndarray  # [C, V]. A hidden joint is remembered, and moves along with the others.
    weights: np.ndarray  # [V]
    size: float
    confidence: float
    velocity: list[float]

    def expectation(self, frame: int) -> Expectation:
        gap = frame - self.frame
        return expect(
            self.velocity, self.size, self.confidence, gap, _NEW_TRACK_PENALTY / self.hits
        )

    def extend(
        self, frame: int, detected: Bodies, column: int, shift: list[float], residuals: np.ndarray
    ) -> None:
        gap, self.frame = frame - self.frame, frame
        rate = max(1 - (1 - _VELOCITY_RATE) ** gap, 1 / (self.hits + 1))
        self.velocity = [
            speed + rate * (step / gap - speed)
            for speed, step in zip(self.velocity, shift, strict=True)
        ]
        self.hits += 1
        self.size += _SIZE_RATE * (detected.sizes.item(column) - self.size)
        self.confidence += _SIZE_RATE * (detected.confidences.item(column) - self.confidence)
        remembered = (1 - _POSE_RATE) * self.weights
        self.weights = remembered + detected.weights[column]
        self.points = detected.points[column] - remembered / self.weights * residuals


class Tracker:
    """Gives each body the number of its track. Memory does not grow with the frames."""

    def __init__(self, has_score: bool | None = True):
        self.tracks: list[Track] = []  # Those in view, and those that are still expected back.
        self._has_score = has_score
        self._frame = -1
        self._numbers = itertools.count()

    def update(
        self, bodies: np.ndarray, ids: np.ndarray | None = None, frame: int | None = None
    ) -> np.ndarray:
        """The track [N] of each of a frame's bodies [N, V, C]; -1 for an empty one or a duplicate.

        Tracks are numbered as they appear, from left to right, and no number is used again.
        `ids` [N] are a tool's own, and negative where it gave none. `frame` is by default the next.
        """
        frame = self._frame + 1 if frame is None else frame
        if frame <= self._frame:
            raise ValueError(f"Frame {frame} must come after frame {self._frame}.")
        self._frame = frame
        numbers = np.full(len(bodies), -1)
        if len(bodies) and (seen := is_seen(bodies, self._has_score)).any():
            given = (numbers if ids is None else np.asarray(ids))[seen].tolist()
            unique = [one if given.count(one) == 1 else -1 for one in given]
            numbers[seen] = self.link(measure(bodies[seen], self._has_score), unique, frame)
        else:
            self._forget([], frame)
        return numbers

    def link(self, detected: Bodies, ids: list[int], frame: int) -> list[int]:
        """`update` for bodies that are measured already, and whose ids do not repeat."""
        self._forget(ids, frame)
        numbers = [-1] * len(ids)
        if self.tracks:
            points = np.array([track.points for track in self.tracks])
            weights = np.array([track.weights for track in self.tracks])
            comparison = compare(
                points[:, None], weights[:, None], detected.points, detected.weights
            )
            matches, shifts = self._match(comparison, detected, ids, frame)
            for row, column in matches:
                track = self.tracks[row]
                residuals = comparison.residuals[row, column]
                track.extend(frame, detected, column, shifts[row][column], residuals)
                numbers[column] = track.number
                if ids[column] >= 0:
                    track.id = ids[column]
        if -1 in numbers:
            for column in _new_people(detected, ids, numbers):
                numbers[column] = self._start_track(detected.take(column), ids[column], frame)
        return numbers

    def _forget(self, ids: list[int], frame: int) -> None:
        self.tracks = [
            track
            for track in self.tracks
            if frame - track.frame <= min(_FRAMES_PER_HIT * track.hits, MAX_GAP)
            or (track.id >= 0 and track.id in ids)
        ]
        if len(self.tracks) > _MAX_TRACKS:
            self.tracks = sorted(self.tracks, key=lambda track: track.frame)[-_MAX_TRACKS:]

    def _match(
        self, comparison: Comparison, detected: Bodies, ids: list[int], frame: int
    ) -> tuple[_Matches, list]:
        """The matches, and the shifts [tracks, N, C] with any camera motion taken out."""
        pose_errors = comparison.pose_errors.tolist()
        sizes, confidences = detected.sizes.tolist(), detected.confidences.tolist()

        def assign(shifts: list) -> _Matches:
            affinities = []
            for track, row_shifts, row_errors in zip(self.tracks, shifts, pose_errors, strict=True):
                if track.id >= 0 and track.id in ids:
                    affinities.append([_SAME_ID * (one == track.id) for one in ids])
                else:
                    expected = itertools.repeat(track.expectation(frame))
                    affinities.append(
                        [*map(match_affinity, expected, row_shifts, row_errors, sizes, confidences)]
                    )
            return _best_matches(affinities)

        shifts = comparison.shifts.tolist()
        matches = assign(shifts)
        confident = sum([affinity >= _CONFIDENT for affinity in matches.values()])
        if confident == len(ids):
            return matches, shifts
        steady = [row for row, t in enumerate(self.tracks) if t.frame == frame - 1 and t.hits > 1]
        if min(len(steady), len(ids)) >= max(2 * confident, 2):
            # Most people are not where they should be. If the camera moved, the two most alike
            # bodies show by how much.
            relative_errors = comparison.pose_errors[steady] / detected.sizes
            index, column = divmod(relative_errors.argmin(), len(ids))
            row = steady[index]
            camera_shift = comparison.shifts[row, column] - self.tracks[row].velocity
            corrected_shifts = (comparison.shifts - camera_shift).tolist()
            corrected = assign(corrected_shifts)
            to_beat = sum(matches.values()) + _CAMERA_MOTION_MARGIN
            if len(corrected) > 1 and sum(corrected.values()) > to_beat:
                matches, shifts = corrected, corrected_shifts
                for track in self.tracks:
                    track.points = track.points + camera_shift[:, None]
        return _without_duplicates(matches, detected), shifts

    def _start_track(self, body: Bodies, own_id: int, frame: int) -> int:
        number = next(self._numbers)
        pose, still = (body.points, body.weights), [0.0] * len(body.centres)
        size_and_confidence = float(body.sizes), float(body.confidences)
        self.tracks.append(Track(number, own_id, frame, 1, *pose, *size_and_confidence, still))
        return number


def _best_matches(affinities: list[list[float]]) -> _Matches:
    """The matches with the largest total affinity. An unmatched track adds nothing to it."""
    greedy = {
        (row, row_affinities.index(best)): best
        for row, row_affinities in enumerate(affinities)
        if (best := max(row_affinities))
    }
    if len({column for _, column in greedy}) == len(greedy):
        return greedy
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(affinities, maximize=True)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return {
        (row, column): affinities[row][column] for row, column in pairs if affinities[row][column]
    }


def _without_duplicates(matches: _Matches, detected: Bodies) -> _Matches:
    """Stops the second copy of one person from standing in for another, who was missed."""
    kept: _Matches = {}
    for (row, column), affinity in sorted(matches.items(), key=lambda match: -match[1]):
        taken = [other for _, other in kept]
        if affinity >= _CONFIDENT or not _is_duplicate(detected, column, taken):
            kept[row, column] = affinity
    return kept


def _new_people(detected: Bodies, ids: list[int], numbers: list[int]) -> list[int]:
    """The unmatched bodies from left to right, except for duplicates of a better one."""
    matched = [column for column, number in enumerate(numbers) if number >= 0]
    unmatched = [column for column, number in enumerate(numbers) if number < 0]
    new: list[int] = []
    for column in sorted(unmatched, key=lambda column: -detected.confidences[column]):
        if ids[column] >= 0 or not _is_duplicate(detected, column, matched + new):
            new.append(column)
    return sorted(new, key=lambda column: detected.centres[column].tolist())


def _is_duplicate(detected: Bodies, column: int, others: list[int]) -> bool:
    return bool(others) and distances(detected, column, np.array(others)).min() < DUPLICATE

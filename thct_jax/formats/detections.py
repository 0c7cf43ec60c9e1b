"""From the bodies that a file lists, one for each person in each frame, to a clip."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from thct_jax.clip import MAX_BODIES, Clip, check_limits, clean_bodies
from thct_jax.errors import UserError
from thct_jax.formats.timing import Timing
from thct_jax.skeletons import Skeleton
from thct_jax.tracking.people import follow_people, join_ids, slots_for


class NobodyError(UserError):
    """A recording without a single person, whose joints therefore cannot even be counted."""

    def __init__(self, source: str):
        super().__init__(source)

    def __str__(self) -> str:
        return f"{self.args[0]}: nobody was detected in any frame. Check the recording."


@dataclasses.dataclass(frozen=True)
class Detections:
    source: str
    bodies: np.ndarray  # [D, V, C], as the file has them.
    timing: Timing  # The frame of each body.
    has_score: bool | None
    ids: np.ndarray | None = None  # [D], negative for a body without one.
    id_names: Sequence[str] | None = None  # The name of each id.

    def main_people(self, entities: int, **facts: Any) -> Clip:
        """Follows the people from frame to frame, and keeps the main `entities`."""
        bodies, origin = self._cleaned(entities)
        frames, length = self.timing.frames, self.timing.length
        in_view = np.bincount(frames[bodies.any(axis=(1, 2))], minlength=length)
        slots = slots_for(entities, in_view)
        check_limits((length, slots, *bodies.shape[1:]), self.source)
        poses, ids = follow_people(
            frames, bodies, length, slots, ids=self.ids, has_score=self.has_score
        )
        return self._clip(poses, ids, origin, facts)

    def every_entity(self, entities: int, *, ids_may_change: bool, **facts: Any) -> Clip:
        """Gives each id a slot. Of a tracker's many short-lived ids, keeps the main people."""
        frames, ids = self.timing.frames, self.ids
        assert ids is not None
        crowd = np.bincount(frames).max()
        count = len(np.unique(ids))
        if ids.min() < 0 or count > max(entities, 2 * crowd):
            return self.main_people(entities, **facts)
        bodies, origin = self._cleaned(crowd)
        if ids_may_change and count > crowd:
            ids = join_ids(frames, bodies, ids, has_score=self.has_score)
        kept, slots = np.unique(ids, return_inverse=True)
        shape = (self.timing.length, len(kept), *bodies.shape[1:])
        check_limits(shape, self.source)
        if np.array_equal(frames * len(kept) + slots, np.arange(shape[0] * shape[1])):
            return self._clip(bodies.reshape(shape), kept, origin, facts)
        poses = np.zeros(shape, np.float32)
        # Empty rows go first, as one may hold the place of an id that has been joined.
        seen = bodies.reshape(len(bodies), -1).any(axis=1)
        rows = slice(None) if seen.all() else seen
        poses[frames[rows], slots[rows]] = bodies[rows]
        return self._clip(poses, kept, origin, facts)

    def _cleaned(self, entities: int) -> tuple[np.ndarray, np.ndarray | None]:
        timing = self.timing
        check_limits((timing.length, entities, *self.bodies.shape[1:]), self.source)
        if (crowds := np.bincount(timing.frames)).max() > MAX_BODIES:
            raise UserError(
                f"{self._where(crowds.argmax())} has {crowds.max()} people, and the limit is "
                f"{MAX_BODIES}. Raise the estimator's detection threshold."
            )
        bodies, origin = clean_bodies(self.bodies, self.has_score)
        if not (finite := np.isfinite(bodies)).all():
            body, joint, _ = np.unravel_index(finite.argmin(), finite.shape)
            raise NotFiniteError(self._where(timing.frames[body]), int(body), int(joint))
        return bodies, origin

    def _where(self, frame: Any) -> str:
        return f"{self.source}: frame {self.timing.first_frame + frame * self.timing.frame_step}"

    def _clip(
        self, poses: np.ndarray, ids: np.ndarray, origin: np.ndarray | None, facts: dict[str, Any]
    ) -> Clip:
        if self.id_names and ids.min() >= 0:
            facts["entity_names"] = tuple(self.id_names[index] for index in ids)
        facts = self.timing.clip_fields() | facts
        return Clip(poses, self.source, self.has_score, origin=origin, **facts)


class NotFiniteError(UserError):
    """Says which body and joint, so that a reader can name the line instead."""

    def __init__(self, where: str, body: int, joint: int):
        super().__init__(where, body, joint)
        self.body, self.joint = body, joint

    def __str__(self) -> str:
        return (
            f"{self.args[0]} has a keypoint that is not finite. "
            "Write zeros for a joint that was not seen."
        )


def stack_bodies(
    keypoints: Sequence[np.ndarray], places: Sequence[Any], channels: int, source: str
) -> np.ndarray:
    """[D, V, channels] from each person's numbers. `places` names their frames, for messages."""
    if not keypoints:
        raise NobodyError(source)
    if not all(isinstance(numbers, np.ndarray) for numbers in keypoints):
        raise UserError(f"{source}: has keypoints that are not all numbers. Export it again.")
    size = keypoints[0].size
    for numbers, place in zip(keypoints, places, strict=True):
        if not size or size % channels or numbers.size != size:
            raise UserError(
                f"{source}: a person in {place} has {numbers.size} numbers, and the first has "
                f"{size}. Everyone needs the same joints, with {channels} numbers for each."
            )
    return np.concatenate(keypoints, axis=None).reshape(len(keypoints), -1, channels)


@dataclasses.dataclass(frozen=True)
class Listing:
    """The people in JSON that lists numbered frames, each with a list of people."""

    source: str
    people: list[dict[str, Any]]
    rows: list[int]  # The place of each one's frame in the list.
    numbers: np.ndarray  # The file's number for each frame.

    @classmethod
    def of(cls, frames: list[Any], number_key: str, people_key: str, source: str) -> "Listing":
        people = [person for frame in frames for person in frame[people_key]]
        if not people:
            raise NobodyError(source)
        rows = [index for index, frame in enumerate(frames) for _ in frame[people_key]]
        return cls(source, people, rows, np.array([frame[number_key] for frame in frames], int))

    def stack(self, key: str, channels: int) -> np.ndarray:
        places = [f"frame {number}" for number in self.numbers[self.rows].tolist()]
        return stack_bodies([person[key] for person in self.people], places, channels, self.source)


def add_scores(points: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """[..., V, C] and [..., V] to [..., V, C + 1]."""
    return np.concatenate([points, scores[..., None]], axis=-1)


def flags_to_scores(bodies: np.ndarray) -> None:
    """COCO's flags are 0 (not labelled), 1 (labelled but hidden) and 2, not confidences."""
    flags = bodies[..., -1]
    if (flags == 2).any() and np.isin(np.nan_to_num(flags), (0, 1, 2)).all():
        flags[flags == 2] = 1


def tracking_ids(values: Sequence[Any], frames: np.ndarray) -> np.ndarray | None:
    """A tool's ids, if it tracked. Without tracking, tools give everyone 0, -1 or nothing."""
    numbers = [value[0] if isinstance(value, list) and value else value for value in values]
    ids = np.array([n if isinstance(n, int | float) and 0 <= n < 2**31 else -1 for n in numbers])
    ids = ids.astype(np.int64)
    pairs = (frames * 2**31 + ids)[ids >= 0]
    is_tracked = ids.max() > 0 and len(np.unique(pairs)) > 0.9 * len(pairs)
    return ids if is_tracked else None


def skeleton_by_count(joints: int, skeletons: Sequence[Skeleton]) -> Skeleton | None:
    return next((known for known in skeletons if len(known.parents) == joints), None)

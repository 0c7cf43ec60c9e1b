"""Rows of numbers whose columns each hold one channel of one entity's joint."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from thct_jax.clip import Clip, check_limits, clean_bodies
from thct_jax.errors import UserError
from thct_jax.formats.timing import Timing


class Column(NamedTuple):
    entity: str  # Empty where the file has only one.
    joint: str
    channel: str  # "x", "y", "z" or "score".


@dataclasses.dataclass(frozen=True)
class Grid:
    bodies: np.ndarray  # [rows, M, V, C], with NaN for what was not seen.
    has_score: bool
    joint_names: tuple[str, ...]
    entity_names: tuple[str, ...] | None

    @classmethod
    def arrange(cls, columns: Sequence[Column], values: Any, source: str) -> "Grid":
        """Builds the grid from its columns, whose order the entities and joints keep."""
        if len(set(columns)) < len(columns):
            twice = next(column for column in columns if columns.count(column) > 1)
            raise UserError(f"{source}: has the joint {twice.joint!r} twice. Rename one.")
        # A z or a score that is never given is no channel.
        channels = ["x", "y"]
        for name, least in ("z", -np.inf), ("score", 0):
            pairs = zip(columns, values, strict=True)
            if any(column.channel == name and (numbers > least).any() for column, numbers in pairs):
                channels.append(name)
        entities, joints = (_indices([column[axis] for column in columns]) for axis in (0, 1))
        shape = (len(values[0]), len(entities), len(joints), len(channels))
        check_limits(shape, source)
        bodies = np.full((*shape[1:], shape[0]), np.nan)
        for (entity, joint, channel), numbers in zip(columns, values, strict=True):
            if channel in channels:
                bodies[entities[entity], joints[joint], channels.index(channel)] = numbers
        bodies = np.moveaxis(bodies, -1, 0)
        has_score = "score" in channels
        complete_joints(bodies, has_score)
        return cls(bodies, has_score, tuple(joints), tuple(entities) if any(entities) else None)

    def clip(self, timing: Timing, source: str, **facts: Any) -> Clip:
        """The clip in which each row is one frame."""
        poses, origin = clean_bodies(self.bodies, self.has_score)
        if not np.array_equal(timing.frames, np.arange(timing.length)):
            if (counts := np.bincount(timing.frames)).max() > 1:
                number = timing.first_frame + counts.argmax() * timing.frame_step
                raise UserError(f"{source}: has frame {number} twice. Keep one recording a file.")
            check_limits((timing.length, *poses.shape[1:]), source)
            rows, poses = poses, np.zeros((timing.length, *poses.shape[1:]), np.float32)
            poses[timing.frames] = rows
        names = {"joint_names": self.joint_names, "entity_names": self.entity_names}
        facts = names | timing.clip_fields() | facts
        return Clip(poses, source, self.has_score, origin=origin, **facts)


def complete_joints(bodies: np.ndarray, has_score: bool) -> None:
    """A joint that lacks a coordinate was not seen. One that lacks a score was placed by hand."""
    channels = np.moveaxis(bodies, -1, 0)
    missing = functools.reduce(np.logical_or, map(np.isnan, channels[: -1 if has_score else None]))
    for channel in channels:
        np.copyto(channel, np.nan, where=missing)
    if has_score:
        np.copyto(channels[-1], 1, where=np.isnan(channels[-1]))


def marker_columns(labels: Sequence[str]) -> list[Column]:
    """The x, y and z of motion capture markers, whose labels may be SUBJECT:MARKER."""
    columns = []
    taken: set[tuple[str, str]] = set()
    for number, label in enumerate(labels, 1):
        subject, _, marker = label.rpartition(":")
        if not marker or (subject, marker) in taken:
            marker = f"{marker} {number}".strip()
        taken.add((subject, marker))
        columns += [Column(subject, marker, axis) for axis in "xyz"]
    return columns


def _indices(names: Sequence[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(dict.fromkeys(names))}

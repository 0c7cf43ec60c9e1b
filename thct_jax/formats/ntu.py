"""NTU RGB+D's .skeleton text: for each frame, each body's id and its 25 joints."""

import collections
import re
from pathlib import Path

import numpy as np

from thct_jax import skeletons
from thct_jax.errors import UserError
from thct_jax.formats.clip import MAX_BODIES, MAX_FRAMES, Clip
from thct_jax.formats.ntu_actors import JOINTS, Track, choose_actors
from thct_jax.formats.text import numbered_lines, read_bytes

_BODY_FIELDS = 10  # The id comes first.
_JOINT_FIELDS = 12  # x, y and z come first.
_LARGEST = 1e15  # Its square is still a float32.
_PLAIN_NUMBERS = bytes.maketrans(b",;", b". ")  # Decimal commas, between spaces or semicolons.
_REMEDY = "The file is cut short or damaged: get it again."

Lines = list[tuple[int, str]]


def read_ntu(path: Path) -> Clip:
    return parse_ntu(read_bytes(path), str(path))


def parse_ntu(data: bytes, source: str) -> Clip:
    """Returns the two main actors, centred: [T, 2, 25, 3]."""
    lines = numbered_lines(data.translate(_PLAIN_NUMBERS), source)
    joint_lines, frames, bodies_by_id = _find_bodies(lines, source)
    joints = _parse_joints(joint_lines, source)
    tracks = [Track(frames[bodies], joints[bodies]) for bodies in bodies_by_id]
    poses = choose_actors(tracks) if tracks else joints
    if not poses.any():
        raise UserError(f"{source}: has no body in any frame. Leave the file out.")
    return Clip(poses, source, skeleton=skeletons.NTU)


def _find_bodies(lines: Lines, source: str) -> tuple[Lines, np.ndarray, list[list[int]]]:
    """Returns all joint lines, each body's frame among those with a body, and each id's bodies."""

    def count(position: int, of: str, allowed: range) -> int:
        number, text = lines[position]
        if text.isdecimal() and len(text) < 10 and int(text) in allowed:
            return int(text)
        bound = f"at most {allowed[-1]:,}" if len(allowed) > 1 else allowed[0]
        raise UserError(
            f"{source}, line {number}: should be the count of {of} ({bound}), and is "
            f"{text[:40]!r}. {_REMEDY}"
        )

    joint_lines: Lines = []
    frames: list[int] = []
    bodies_by_id = collections.defaultdict(list)
    below_title = (k for k, (_, text) in enumerate(lines) if not re.search("[A-Za-z]{2}", text))
    position = next(below_title, 0)
    try:
        for _ in range(count(position, "frames", range(MAX_FRAMES + 1))):
            position += 1
            frame = frames[-1] + 1 if frames else 0
            ids: list[str] = []  # As text: floats would merge neighbouring 64-bit ids.
            for _ in range(count(position, "bodies", range(MAX_BODIES + 1))):
                body_id = _fields(lines[position + 1], _BODY_FIELDS, source)[0]
                count(position + 2, "joints", range(JOINTS, JOINTS + 1))
                joint_lines += lines[position + 3 : position + 3 + JOINTS]
                position += 2 + JOINTS
                bodies_by_id[body_id, ids.count(body_id)].append(len(frames))
                frames.append(frame)
                ids.append(body_id)
        last_number = lines[position][0]
    except IndexError:
        last = lines[-1][0] if lines else 1
        raise UserError(f"{source}, line {last}: ends before its last frame. {_REMEDY}") from None
    if position + 1 < len(lines):
        raise UserError(f"{source}, line {last_number}: goes on past its last frame. {_REMEDY}")
    return joint_lines, np.array(frames), list(bodies_by_id.values())


def _parse_joints(lines: Lines, source: str) -> np.ndarray:
    """Returns [bodies, 25, 3]. Lines are parsed one by one only to name a fault."""
    fields = " ".join([text for _, text in lines]).split()
    joints = _coordinates(fields) if len(fields) == len(lines) * _JOINT_FIELDS else None
    if joints is not None:
        return joints.reshape(-1, JOINTS, 3)
    number, text = next(
        line for line in lines if _coordinates(_fields(line, _JOINT_FIELDS, source)) is None
    )
    raise UserError(
        f"{source}, line {number}: a coordinate is not finite, or not a number: {text[:40]!r}. "
        "Write 0 0 0 for a joint that was not seen."
    )


def _coordinates(fields: list[str]) -> np.ndarray | None:
    try:
        xyz = np.array([fields[axis::_JOINT_FIELDS] for axis in range(3)], np.float64)
    except ValueError:
        return None
    return xyz.T.astype(np.float32, order="C") if (np.abs(xyz) < _LARGEST).all() else None


def _fields(line: tuple[int, str], expected: int, source: str) -> list[str]:
    fields = line[1].split()
    if len(fields) != expected:
        raise UserError(
            f"{source}, line {line[0]}: has {len(fields)} values, not {expected}. {_REMEDY}"
        )
    return fields

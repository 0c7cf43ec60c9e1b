"""A table with a row for each body and a column for each coordinate, as SLEAP's and MediaPipe's."""

import dataclasses
import re
from collections import defaultdict
from typing import Any

import numpy as np

from thct_jax.clip import Clip
from thct_jax.formats.detections import Detections, flags_to_scores, skeleton_by_count
from thct_jax.formats.tables.columns import Columns
from thct_jax.formats.tables.grid import Column, Grid
from thct_jax.formats.tables.keys import (
    SCORES,
    Keys,
    are_tracker_ids,
    read_labels,
    read_moments,
    time_rows,
    with_frame_rate,
)
from thct_jax.formats.text import Header
from thct_jax.formats.timing import Timing, time_by_index
from thct_jax.skeletons import MEDIAPIPE_HAND, MEDIAPIPE_POSE

_SCORES = (*SCORES, "v", "c", "s", "p")
_CHANNEL = f"(?P<channel>{'|'.join(sorted(('x', 'y', 'z', *_SCORES), key=len, reverse=True))})"
_UNIT = r"(?:\s*[(\[].*[)\]])?"
_TITLES = (  # As nose_x, and as x_nose or x0.
    re.compile(rf"(?i)(?P<joint>.+?)[\s._:-]*{_CHANNEL}{_UNIT}"),
    re.compile(rf"(?i){_CHANNEL}[\s._:-]*(?P<joint>.+?){_UNIT}"),
)
_NO_JOINT = re.compile(r"(?i)(.*[\s._-])?(b?box|min|max|image|img|frame)([\s._-].*|[0-9])?")
_OF_AN_ENTITY = re.compile(
    r"(?i)((?:p|person|player|inst|individual|animal|track)[\s_-]?[0-9]+)[\s._:-]+(.+)"
)
_MAX_TITLE = 200  # Characters. Anything longer is a line that was split at the wrong separator.
_HOLISTIC_COLUMNS = 4 * len(MEDIAPIPE_POSE.parents)
_NUMBERED = re.compile(r"(.*?)([0-9]{1,4})")


def is_wide(header: Header) -> bool:
    # Split at the wrong separator, a line's end may pass for one joint.
    joints = {column[:2] for column in _joint_columns(header).values()}
    if len(joints) != 1:
        return bool(joints)
    keys = Keys.find(header.columns)
    return bool(keys.frame or keys.time)


def parse_wide(data: bytes, header: Header, source: str, entities: int) -> Clip:
    wanted = _joint_columns(header)
    # People write only the frame's number where nobody was found.
    table = dataclasses.replace(header.table(data, source), short_rows=min(wanted))
    keys = Keys.find([name for index, name in enumerate(table.columns) if index not in wanted])
    if not keys.entity and keys.joint == "id":
        keys = dataclasses.replace(keys, entity="id")
    columns = Columns(table, labels=[keys.entity] if keys.entity else [])
    table.warn_of_an_open_end()
    values = [columns.numbers(table.columns[index]) for index in wanted]
    if len(wanted) > _HOLISTIC_COLUMNS:
        # MediaPipe gives its face and hand landmarks a visibility of 0, as they have none.
        for index, column in enumerate(wanted.values()):
            if column.channel == "score" and not (values[index] > 0).any():
                values[index] = np.full(len(columns), np.nan)
    grid = Grid.arrange(list(wanted.values()), values, source)
    if grid.has_score:
        flags_to_scores(grid.bodies)
    timing = _time_rows(columns, keys)
    grid, facts = _number_joints(grid)
    facts["open_ended"] = bool(keys.frame or keys.time)

    has_crowds = np.bincount(timing.frames).max() > 1
    if grid.entity_names or not (has_crowds or keys.entity not in (None, "id")):
        return grid.clip(timing, source, **facts)
    ids, id_names = np.full(len(columns), -1), None
    if keys.entity:
        ids, id_names = read_labels(columns, keys.entity)
    if not has_crowds and ids.max() < 0:  # SLEAP leaves the track of a lone animal empty.
        return grid.clip(timing, source, **facts)
    _check_repeats(columns, timing, ids)
    detections = Detections(source, grid.bodies[:, 0], timing, grid.has_score, ids, id_names)
    return detections.every_entity(entities, ids_may_change=are_tracker_ids(id_names), **facts)


def _joint_columns(header: Header) -> dict[int, Column]:
    """The joints' columns by position, under the style of title that matches the most."""
    return max((_match_titles(header.titles, pattern) for pattern in _TITLES), key=len)


def _match_titles(titles: list[str], pattern: re.Pattern[str]) -> dict[int, Column]:
    places: dict[str, dict[str, int]] = defaultdict(dict)
    spellings: dict[str, str] = {}
    for index, title in enumerate(titles):
        parts = pattern.fullmatch(title) if len(title) <= _MAX_TITLE else None
        if parts and not _NO_JOINT.fullmatch(parts["joint"]):
            joint = spellings.setdefault(parts["joint"].lower(), parts["joint"])
            places[joint].setdefault(parts["channel"].lower(), index)
    joints = {joint: found for joint, found in places.items() if {"x", "y"} <= found.keys()}
    axes = "xyz" if all("z" in found for found in joints.values()) else "xy"
    splits = {joint: _OF_AN_ENTITY.fullmatch(joint) for joint in joints}
    columns: dict[int, Column] = {}
    for joint, found in joints.items():
        split = splits[joint] if all(splits.values()) else None
        entity, name = split.groups() if split else ("", joint)
        columns |= {found[axis]: Column(entity, name, axis) for axis in axes}
        for score in [score for score in _SCORES if score in found][:1]:
            columns[found[score]] = Column(entity, name, "score")
    return dict(sorted(columns.items()))


def _time_rows(columns: Columns, keys: Keys) -> Timing:
    rows = np.arange(len(columns))
    if not (keys.frame or keys.time):
        return Timing(rows, len(rows))
    moments = read_moments(columns, keys)
    if keys.frame == "frame_idx":  # In SLEAP's tables, labelled frames may lie far apart.
        timing = time_by_index(moments, columns.table.source)
        return with_frame_rate(timing, columns, keys, rows)
    if not (keys.frame or keys.entity) and (np.diff(moments) == 0).any():  # A coarse clock.
        return Timing(rows, len(rows))
    return time_rows(columns, keys, moments, rows)


def _number_joints(grid: Grid) -> tuple[Grid, dict[str, Any]]:
    """Titles such as pt0, pt1 and pt2 are numbers rather than names, and give the order."""
    matches = [_NUMBERED.fullmatch(name) for name in grid.joint_names]
    numbers = np.array([int(found[2]) if found else -1 for found in matches])
    are_numbers = (
        len({found and found[1] for found in matches}) == 1
        and numbers.min() in (0, 1)
        and np.array_equal(np.sort(numbers), numbers.min() + np.arange(len(numbers)))
    )
    if not are_numbers:
        names = tuple(name.removeprefix("PoseLandmark.") for name in grid.joint_names)
        return grid, {"joint_names": names}
    if (np.diff(numbers) < 0).any():
        grid = dataclasses.replace(grid, bodies=grid.bodies[:, :, np.argsort(numbers)])
    skeleton = skeleton_by_count(len(numbers), [MEDIAPIPE_POSE, MEDIAPIPE_HAND])
    return grid, {"joint_names": None, "skeleton": skeleton}


def _check_repeats(columns: Columns, timing: Timing, ids: np.ndarray) -> None:
    """The people of one frame are listed together, and none of them twice."""
    order = np.lexsort((ids, timing.frames))
    same = (np.diff(timing.frames[order]) == 0) & (np.diff(ids[order]) == 0)
    repeated = same & ((ids[order][1:] >= 0) | ((ids.max() < 0) & (np.diff(order) > 1)))
    if repeated.any():
        problem = "repeats a frame and entity. Keep one recording a file"
        columns.refuse(order[1:][repeated].min(), problem)

"""Ultralytics' `save_txt`: a file for each frame that has anyone in it, and a row for each person.

A row holds a class, a box and the keypoints, as shares of the image. Then come the box's
confidence, with `save_conf`, and the id of a person who is being tracked.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from thct_jax.clip import Clip
from thct_jax.errors import UserError
from thct_jax.formats.benchmarks import sbu
from thct_jax.formats.detections import Detections, NobodyError, flags_to_scores, skeleton_by_count
from thct_jax.formats.text import decode, read_bytes, read_top
from thct_jax.formats.timing import Timing, time_by_name
from thct_jax.skeletons import COCO_17, MEDIAPIPE_HAND

_LEADING = 5  # The class, and the box's centre and size.
_ROW = re.compile(rb"\s*[0-9]+(?:[ \t]+(?:[01](?:\.[0-9]*)?|[0-9.]+e-[0-9]+)){4}(?:\s|$)")
_VIDEO_FRAME = re.compile(r"(?i).*_[1-9][0-9]*\.txt")
_MAX_OUTSIDE = 0.75  # This share of a half-hidden person's keypoints may lie outside the box.


def is_ultralytics_frame(path: Path) -> bool:
    top = read_top(path).lstrip()
    return bool(_ROW.match(top)) and len(top.splitlines()[0].split()) != sbu.VALUES_IN_A_ROW


def read_ultralytics(files: Sequence[Path], source: str, entities: int) -> Clip:
    rows_by_file = [_read_rows(file) for file in files]
    frames = [index for index, rows in enumerate(rows_by_file) for _ in rows]
    rows = [row for rows in rows_by_file for row in rows]
    if not rows:
        raise NobodyError(source)
    table = _stack(rows, [files[frame] for frame in frames])
    ids, values = _split_ids(table)
    bodies = _keypoints(values, source)
    if has_score := bodies.shape[2] == 3:
        flags_to_scores(bodies)
    if str(files[0]) == source:
        timing = Timing(np.zeros(1, int), 1)
    else:  # A video's frames count from 1, whereas images keep their own names.
        is_video = all(_VIDEO_FRAME.fullmatch(file.name) for file in files)
        timing = time_by_name([file.name for file in files], source, 1 if is_video else None)
    skeleton = skeleton_by_count(bodies.shape[1], [COCO_17, MEDIAPIPE_HAND])
    detections = Detections(source, bodies, timing.of(frames), has_score, ids)
    return detections.main_people(entities, skeleton=skeleton, open_ended=True)


def _read_rows(file: Path) -> list[np.ndarray]:
    lines = decode(read_bytes(file)).splitlines()
    try:
        return [np.array(line.split(), float) for line in lines if line.strip()]
    except ValueError as error:
        raise UserError(
            f"{file}: is not Ultralytics' rows of numbers ({str(error)[:80]}). "
            "Export it again, or move it out of the folder."
        ) from error


def _stack(rows: list[np.ndarray], files: list[Path]) -> np.ndarray:
    """[D, the longest row], with NaN for the id of someone who was not yet tracked."""
    lengths = np.array([len(row) for row in rows])
    table = np.full((len(rows), lengths.max()), np.nan)
    table[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(rows)
    if np.ptp(lengths) > int(_holds_ids(table[:, -1])):
        raise UserError(
            f"{files[lengths.argmin()]}: has a row of {lengths.min()} numbers, and "
            f"{files[lengths.argmax()].name} has one of {lengths.max()}. Export the frames again, "
            "to an empty folder."
        )
    return table


def _holds_ids(column: np.ndarray) -> bool:
    given = column[~np.isnan(column)]
    return bool(((given >= 1) & (given < 2**31) & (given == given.round())).all())


def _split_ids(table: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
    last = table[:, -1]
    # Labels for training end in a visibility flag, which is a whole number too.
    flags = table[:, _LEADING + 2 :: 3]
    ends_in_flag = (table.shape[1] - _LEADING) % 3 == 0 and np.isin(flags, (0, 1, 2)).all()
    if ends_in_flag or not _holds_ids(last):
        return None, table
    if (table.shape[1] - _LEADING) % 3 == 0 and (last == 1).all() and _channels(table) == 3:
        return None, table  # A confidence that was rounded to 1.
    return np.nan_to_num(last, nan=-1).astype(np.int64), table[:, :-1]


def _keypoints(values: np.ndarray, source: str) -> np.ndarray:
    if values.shape[1] < _LEADING + 3:
        raise UserError(
            f"{source}: holds Ultralytics' boxes, but no keypoints. "
            "Predict with a pose model, such as yolo11n-pose.pt."
        )
    channels = _channels(values)
    if _share_outside(values, channels) > _MAX_OUTSIDE:
        raise UserError(
            f"{source}: has rows of numbers like Ultralytics', but a row's keypoints do not lie in "
            "its box. If it is a table of your own, give it a header."
        )
    return _as_joints(values, channels)


def _as_joints(values: np.ndarray, channels: int) -> np.ndarray:
    joints = (values.shape[1] - _LEADING) // channels
    return values[:, _LEADING : _LEADING + joints * channels].reshape(-1, joints, channels)


def _channels(values: np.ndarray) -> int:
    """A model may give no confidences. Only the right reading puts the keypoints in their box."""
    return 2 if _share_outside(values, 2) < _share_outside(values, 3) / 2 else 3


def _share_outside(values: np.ndarray, channels: int) -> float:
    sample = values[:: len(values) // 500 + 1]
    points = _as_joints(sample, channels)[..., :2]
    outside = np.abs(points - sample[:, None, 1:3]) > 0.6 * sample[:, None, 3:5]
    return float((outside & (points != 0)).any(axis=2).mean())

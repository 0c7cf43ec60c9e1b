"""BORIS's exports: aggregated events with a row each, and tabular ones with a START and a STOP."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from thct_jax.errors import UserError
from thct_jax.formats.labels.events import event_example, find_poses
from thct_jax.formats.labels.example import Example
from thct_jax.formats.labels.times import Seconds, parse_rate, parse_seconds
from thct_jax.formats.reading import Reader
from thct_jax.formats.text import NoHeaderError, Row, Table, read_bytes, read_table, read_top
from thct_jax.progress import say

_LAYOUTS = (("behavior", "start_(s)", "stop_(s)"), ("behavior", "time", "status"))
_ALIASES = {
    **dict.fromkeys(("media_file_name", "media_file_path", "media_file"), "media"),
    "behavior_type": "status",
    "fps_(frame/s)": "fps",
}
_NOBODY = "no focal subject"

Event = tuple[Row, Seconds, Seconds]


def is_boris(path: Path) -> bool:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return False
    try:
        top = read_top(path)
        return b"behavior" in top.lower() and bool(_table(top, str(path)))
    except (NoHeaderError, OSError):
        return False


def list_boris(path: Path, clips: Sequence[Path], read: Reader) -> list[Example]:
    """`clips` are the pose files in and below the export's folder."""

    @functools.cache
    def poses_of(media: str, observation: str) -> Path:
        return find_poses([media, observation and f"{observation}.x", path.name], clips, str(path))

    table = _table(read_bytes(path), str(path))
    events = _aggregated(table) if "start_(s)" in table.columns else _tabular(table)
    examples, instants = [], 0
    videos: dict[str, str] = {}  # By observation.
    for row, start, stop in events:
        observation = row["observation_id"]
        if videos.setdefault(observation, row["media"]) != row["media"] or ";" in row["fps"]:
            raise UserError(
                f"{row.where}: the observation has several videos, so its times are not those of "
                "one pose file. Make an observation for each video."
            )
        if stop <= start:
            instants += 1
            continue
        if row["time_offset_(s)"].strip("0.,"):
            offset = parse_seconds(row["time_offset_(s)"].lstrip("-"), f"{row.where}: the offset")
            shift = offset if row["time_offset_(s)"].startswith("-") else -offset
            start, stop = Seconds(start + shift), Seconds(stop + shift)
        subject = "" if row["subject"].casefold() == _NOBODY else row["subject"]
        fps = None if row["fps"] in ("", "NA") else parse_rate(row["fps"], f"{row.where}: FPS")
        poses = poses_of(row["media"], observation)
        examples.append(
            event_example(poses, path.parent, read, row["behavior"], (start, stop), subject, fps)
        )
    if instants:
        say(f"{path}: left out {instants:,} point events, which have no length.")
    return examples


def _table(data: bytes, source: str) -> Table:
    with contextlib.suppress(NoHeaderError):
        return read_table(data, source, _LAYOUTS[0], _ALIASES)
    return read_table(data, source, _LAYOUTS[1], _ALIASES)


def _time(row: Row, column: str) -> Seconds:
    return parse_seconds(row[column], f"{row.where}: {column}")


def _aggregated(table: Table) -> Iterator[Event]:
    for row in table:
        start = _time(row, "start_(s)")
        yield row, start, start if row["status"].upper() == "POINT" else _time(row, "stop_(s)")


def _tabular(table: Table) -> Iterator[Event]:
    begun: dict[tuple[str, ...], Row] = {}
    for row in table:
        modifiers = (cell for column, cell in row.cells.items() if column.startswith("modifier"))
        key = (row["observation_id"], row["subject"], row["behavior"], *modifiers)
        status = row["status"].upper()
        if status == "POINT":
            yield row, Seconds(0), Seconds(0)
        elif status == "START" and key not in begun:
            begun[key] = row
        elif status == "STOP" and key in begun:
            yield row, _time(begun.pop(key), "time"), _time(row, "time")
        else:
            raise _unpaired(row)
    for row in begun.values():
        raise _unpaired(row)


def _unpaired(row: Row) -> UserError:
    return UserError(
        f"{row.where}: {row['behavior']!r} has {row['status'][:20]!r}, without a START or STOP to "
        "go with it. Mend the unpaired events in BORIS, and export again."
    )

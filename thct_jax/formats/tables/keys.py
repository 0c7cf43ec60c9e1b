"""The columns that say which frame, entity and joint a row holds, under their usual titles."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from thct_jax.errors import UserError
from thct_jax.formats.tables.columns import Columns
from thct_jax.formats.text import Row
from thct_jax.formats.timing import Timing, time_by_number, time_by_stamp

SCORES = ("score", "confidence", "conf", "likelihood", "visibility", "vis", "probability", "prob")

_NUMBERED = "(?:id|idx|index|number|num|no|nr)"
_FRAME = ["frame", f"frame(?:{_NUMBERED}|count|s)"]
_JOINT = "(?:joint|landmark|keypoint|kp|kpt|bodypart|node|marker|point)"
_ENTITY = "(?:entity|track|tracking|person|individual|animal|player|body|instance|hand|pose(?=i|n))"
_TIME = re.compile(r"(?:frame|elapsed)?(?:timestamp|time|t|seconds)(?:in)?([a-z]*)")
_NUMBER = re.compile(r"[-+0-9.,]*(?:[0-9][eE][-+]?[0-9]+)?")
_SECONDS_PER_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "usec", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1e-9),
}


@dataclasses.dataclass(frozen=True)
class Keys:
    """The name of each such column, where a table has it."""

    frame: str | None
    time: str | None
    entity: str | None
    joint: str | None

    @classmethod
    def find(cls, columns: Sequence[str]) -> "Keys":
        joint = _first(columns, "joint", f"{_JOINT}name", f"{_JOINT}{_NUMBERED}?", "name", "id")
        entity = _first(columns, "entity", f"{_ENTITY}(?:{_NUMBERED}|name)?", "handedness")
        times = [name for name in columns if _time_unit(name) in ("", *_SECONDS_PER_UNIT)]
        return cls(_first(columns, *_FRAME), next(iter(times), None), entity, joint)


def _letters(column: str) -> str:
    return re.sub(r"[\W_]", "", column)


def _first(columns: Sequence[str], *patterns: str) -> str | None:
    found = (
        name for pattern in patterns for name in columns if re.fullmatch(pattern, _letters(name))
    )
    return next(found, None)


def _time_unit(column: str) -> str | None:
    found = _TIME.fullmatch(_letters(column))
    if not found:
        return None
    return "" if column in ("ts", "times", "timestamps") else found[1]  # Plurals, not seconds.


def read_times(columns: Columns, name: str) -> tuple[np.ndarray, float | None]:
    """A column of times, and the seconds in its unit where that is known."""
    if not columns.is_numeric(name) and ":" in columns.row(0)[name]:
        import pandas as pd

        text = columns.text(name)
        text = text.where(text.str.contains("-"), "2000-01-01 " + text)
        clock = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        return (clock - clock.min()).dt.total_seconds().to_numpy(), 1.0
    times = columns.numbers(name)
    unit = _SECONDS_PER_UNIT.get(_time_unit(name) or "")
    gaps = np.diff(np.unique(times[np.isfinite(times)]))
    # No recording has thousands of frames a second, so a step below 1 is in seconds.
    return times, unit or (1.0 if len(gaps) and np.median(gaps) < 1 else None)


def read_moments(columns: Columns, keys: Keys) -> np.ndarray:
    """Each row's frame number or, if the table has none, its time."""
    if keys.frame:
        return columns.integers(keys.frame)
    assert keys.time
    times = read_times(columns, keys.time)[0]
    if not (finite := np.isfinite(times)).all():
        columns.refuse(finite.argmin(), f"{keys.time} is not a time. Write seconds, or hh:mm:ss")
    return times


def time_rows(columns: Columns, keys: Keys, moments: np.ndarray, rows: np.ndarray) -> Timing:
    """The timing of some rows, given the `read_moments` of all."""
    source = columns.table.source
    timing = (time_by_number if keys.frame else time_by_stamp)(moments[rows], source)
    return with_frame_rate(timing, columns, keys, rows)


def with_frame_rate(timing: Timing, columns: Columns, keys: Keys, rows: np.ndarray) -> Timing:
    try:
        times, unit = read_times(columns, keys.time) if keys.time else (np.empty(0), None)
    except UserError:  # Beside frame numbers, times are just another column.
        return timing
    return timing.with_seconds(times[rows] * unit) if unit else timing


def read_labels(columns: Columns, name: str) -> tuple[np.ndarray, list[str] | None]:
    """Each row's number, or its index in the sorted names. An empty cell is -1."""
    if columns.is_whole(name):
        return columns.integers(name), None
    codes, labels = columns.labels(name)
    # One word among numbers is a fault, not a name.
    words = [not _NUMBER.fullmatch(label) for label in labels]
    if not (2 * sum(words) > len(words) or (codes[0] >= 0 and words[codes[0]])):
        numbers = [
            _whole_number(columns, name, codes, code, text) for code, text in enumerate(labels)
        ]
        return np.array([*numbers, -1])[codes], None
    spellings = {label.lower(): label for label in reversed(labels) if label}
    ranks = {label: rank for rank, label in enumerate(sorted(spellings))}
    indices = np.array([*(ranks.get(label.lower(), -1) for label in labels), -1])
    return indices[codes], [spellings[label] for label in ranks]


def _whole_number(columns: Columns, name: str, codes: np.ndarray, code: int, text: str) -> int:
    try:
        return Row("", {name: text}).integer(name) if text else -1
    except UserError:  # Parse it again to name the line in the message.
        return columns.row(np.argmax(codes == code)).integer(name)


def are_tracker_ids(names: Sequence[str] | None) -> bool:
    """Numbers, and names such as track_7, may change when a tracker loses someone."""
    return all(re.fullmatch(r"(?i)(track|id)[-_ ]?[0-9]+", name) for name in names or ())

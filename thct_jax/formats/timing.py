"""From a file's frame numbers, time stamps or image names to the frames of a clip."""

import dataclasses
import datetime
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from thct_jax.clip import MAX_FRAMES, check_limits
from thct_jax.errors import UserError

_MIN_GAPS = 3  # Fewer gaps between frame numbers show no pattern.
MAX_STEP = 15  # A larger regular step is the milliseconds between frames.
_MIN_STAMP_STEP = 4  # Milliseconds, at 250 frames a second.
_JITTER = 0.35  # The share by which the gap between two time stamps may stray from the usual one.

_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]*$")
_COUNTER = re.compile(r"(?<![0-9])([0-9]+)[^0-9/\\]*$")
_CLOCK = re.compile(
    r"""(?<![0-9])
    (?: (?:([0-9]{4})[-_.]?([01][0-9])[-_.]?([0-3][0-9])[-_T\ ]{0,2} | (?=[0-9]{2}[^0-9]))
        ([01][0-9]|2[0-3])[-_.:h]?([0-5][0-9])[-_.:m]?([0-5][0-9]) (?:[-_.,:s]?([0-9]{1,9}))?
      | ([0-9]+\.[0-9]+)  # Seconds from any start.
    ) [^0-9/\\]*$""",
    re.VERBOSE,
)


@dataclasses.dataclass(frozen=True)
class Timing:
    """Where in a clip each of the given frame numbers or times belongs."""

    frames: np.ndarray  # An index for each.
    length: int
    first_frame: int = 0
    frame_step: int = 1
    stamps: np.ndarray | None = None
    fps: float | None = None

    def of(self, selection: Any) -> "Timing":
        """The same clip's timing for some of the numbers, which may repeat."""
        return dataclasses.replace(self, frames=self.frames[selection])

    def with_seconds(self, seconds: np.ndarray) -> "Timing":
        """Adds the frame rate, given the time of each number."""
        known = np.flatnonzero(np.isfinite(seconds))
        if len(known) < 2:
            return self
        first, last = known[[self.frames[known].argmin(), self.frames[known].argmax()]]
        frames, duration = self.frames[last] - self.frames[first], seconds[last] - seconds[first]
        return self.with_rate(frames / duration) if duration > 0 else self

    def with_rate(self, fps: float) -> "Timing":
        """Files round their times, so the rate is rounded too: 1 / 0.033333 is 30."""
        return dataclasses.replace(self, fps=float(f"{fps:.5g}") if 0 < fps < np.inf else None)

    def clip_fields(self) -> dict[str, Any]:
        names = ("first_frame", "frame_step", "stamps", "fps")
        return {name: getattr(self, name) for name in names}


def time_by_index(numbers: np.ndarray, source: str, start: int | None = None) -> Timing:
    """For numbers that surely count frames, perhaps from a known `start`. A gap is empty frames."""
    first = int(numbers.min() if start is None else min(numbers.min(), start))
    length = int(numbers.max()) - first + 1
    check_limits((length,), source)
    return Timing((numbers - first).astype(np.int64), length, first)


def time_by_number(numbers: np.ndarray, source: str, start: int | None = None) -> Timing:
    """For whole numbers that may count every frame, every few frames, or milliseconds."""
    gaps = np.diff(np.unique(numbers)).astype(np.int64)
    if len(gaps) >= _MIN_GAPS and (usual := _usual(gaps)) > 1:
        if usual <= MAX_STEP and not (gaps % usual).any():
            first = int(numbers.min())
            timing = time_by_index((numbers - first) // usual, source)
            return dataclasses.replace(timing, first_frame=first, frame_step=int(usual))
        if usual >= _MIN_STAMP_STEP and np.mean(abs(gaps / usual - 1) < _JITTER) > 0.6:
            return time_by_stamp(numbers, source)
    # Images that are numbered from far beyond the start did not come from a video.
    return time_by_index(numbers, source, start if numbers.max() < MAX_FRAMES else None)


def time_by_stamp(times: np.ndarray, source: str) -> Timing:
    """For times in any unit. Each is the next frame, unless its gap would hold several."""
    distinct, inverse = np.unique(times, return_inverse=True)
    if len(distinct) == 1:
        return Timing(inverse, 1)
    gaps = np.diff(distinct)
    steps = np.maximum(np.floor(gaps / _usual(gaps) + _JITTER), 1)
    check_limits((int(min(steps.sum(), 2**62)) + 1,), source)
    indices = np.concatenate([[0], steps.cumsum()]).astype(np.int64)
    stamps = np.interp(np.arange(indices[-1] + 1), indices, distinct)
    return Timing(indices[inverse], len(stamps), stamps=stamps)


def time_by_name(names: Iterable[str], source: str, start: int | None = None) -> Timing:
    """For distinct images or files, whose names end in a frame number or in a time."""
    names = list(names)
    stems = [_EXTENSION.sub("", name) for name in names]
    numbers = np.array(
        [_counter(stem, name, source) for stem, name in zip(stems, names, strict=True)]
    )
    seconds = _clock_times(stems, numbers)
    keys = numbers if seconds is None else seconds
    order = np.argsort(keys, kind="stable")
    for place in np.flatnonzero(np.diff(keys[order]) == 0)[:1]:
        raise UserError(
            f"{source}: {names[order[place]]!r} and {names[order[place + 1]]!r} have the same "
            "frame number. Keep each recording in its own file or folder."
        )
    if seconds is None:
        return time_by_number(numbers, source, start)
    timing = time_by_stamp(seconds, source).with_seconds(seconds)
    return dataclasses.replace(timing, stamps=None)  # Nobody would cut by these seconds.


def split_name(name: str) -> tuple[str, str] | None:
    """What comes before the last number in a file's name, and that number."""
    stem = _EXTENSION.sub("", name)
    found = _COUNTER.search(stem)
    return (stem[: found.start()], found[1]) if found else None


def _usual(gaps: np.ndarray) -> Any:
    """The median gap, chosen so that it is one of the gaps and not a mean of two."""
    return np.quantile(gaps, 0.5, method="lower")


def _counter(stem: str, name: str, source: str) -> int:
    found = _COUNTER.search(stem)
    if not found or len(found[1]) > 30 or int(found[1]) >= 2**63:
        raise UserError(f"{source}: {name!r} has no frame number. End each name with one.")
    return int(found[1])


def _clock_times(stems: list[str], counters: np.ndarray) -> np.ndarray | None:
    """The time in each name, unless the last number counts frames and only looks like a time."""
    seconds = []
    for stem in stems:
        if (time := _seconds(stem)) is None:
            return None
        seconds.append(time)
    if len(stems) < 2:
        return None
    times = np.array(seconds)
    in_order = np.argsort(counters, kind="stable")
    gaps = np.diff(counters[in_order])
    # Under one unchanging prefix, a fraction differs from a counter only in its large steps.
    one_prefix = len({_COUNTER.sub("", stem) for stem in stems}) == 1
    rises = (np.diff(times[in_order]) > 0).all()
    is_counter = gaps.all() and (one_prefix or rises) and _usual(gaps) <= MAX_STEP
    return None if is_counter else times


def _seconds(stem: str) -> float | None:
    found = _CLOCK.search(stem)
    if not found or found[8]:
        return float(found[8]) if found else None
    year, month, day, hours, minutes, seconds = (int(part or 0) for part in found.groups()[:6])
    try:
        days = datetime.date(year, month, day).toordinal() - 730_000 if found[1] else 0
    except ValueError:
        return None
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds + float(f"0.{found[7] or 0}")

"""When an annotation starts and ends: in a file's own frame numbers, or in seconds."""

import dataclasses
import math
import re
import statistics
from collections.abc import Sequence

from thct_jax.clip import Clip
from thct_jax.errors import UserError

_CLOCK = re.compile(
    r"(?:(?:([0-9]{1,4}):)?([0-9]{1,4}):)?([0-9]{1,9}(?:[.,][0-9]*)?(?:[eE][+-]?0?[0-9])?) ?s?"
)
_SLOWEST_RATE = 8  # Frames a second, where the rate is unknown.
_SHORTEST_CLIP = 8  # Frames.


class Seconds(float):
    """A time since frame 0. A plain int is a frame number."""


Time = int | Seconds | None  # None is the recording's own start or end.


def parse_seconds(text: str, where: str) -> Seconds:
    """Parses 12.5, 12,5, 0:12.5 or 0:00:12.5."""
    if not (found := _CLOCK.fullmatch(text)):
        raise UserError(
            f"{where} is {text[:40]!r}. Write a frame number, seconds such as 12.5, or mm:ss.sss."
        )
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in found.groups())
    return Seconds(3600 * hours + 60 * minutes + seconds)


def is_no_frame(text: str) -> bool:
    """Is it a time with a colon, a unit or a fraction? "12.0" may be a frame."""
    if not _CLOCK.fullmatch(text):
        return False
    return ":" in text or text.endswith("s") or not parse_seconds(text, "").is_integer()


def parse_rate(text: str, where: str) -> float:
    try:
        rate = float(text.replace(",", "."))
    except ValueError:
        rate = math.nan
    if not 0 < rate < math.inf:
        raise UserError(f"{where} is {text[:40]!r}. Give the frames a second, such as 29.97.")
    return rate


def with_rate(clip: Clip, fps: float | None) -> Clip:
    """Sets the rate of the file's frame numbers to the one that the user stated."""
    return dataclasses.replace(clip, fps=fps / clip.frame_step) if fps else clip


def seconds_at(clip: Clip, index: int) -> float | None:
    """The time of poses[index], if the rate is known."""
    return round(clip.frame_number(index) / clip.frame_step / clip.fps, 3) if clip.fps else None


def frame_range(clip: Clip, start: Time, end: Time) -> tuple[int, int]:
    """Indices into the poses, which may lie outside them."""
    length = len(clip.poses)

    def index(time: int | Seconds) -> int:
        if not isinstance(time, Seconds):
            return clip.frame_index(time)
        if not clip.fps:
            raise UserError(
                f"{clip.source}: its annotations are in seconds, but it has no frame rate. Add "
                "--fps=RATE, or an fps column to the manifest."
            )
        frame = round(time * clip.fps - clip.first_frame / clip.frame_step)
        # A video may be a little longer than its poses.
        inside = min(max(frame, 0), length)
        return inside if abs(frame - inside) <= clip.fps / 2 else frame

    return 0 if start is None else index(start), length if end is None else index(end)


def cut(clip: Clip, start: Time, end: Time) -> Clip:
    if isinstance(start, Seconds) or isinstance(end, Seconds):
        low, high = frame_range(clip, start, end)
        clip = dataclasses.replace(clip, stamps=None)
        return clip.cut(clip.frame_number(low), clip.frame_number(max(high, low + 1)))
    return clip if start is end is None else clip.cut(start, end)


class UnitCheck:
    """Catches whole seconds that would be taken for frames.

    Read as frames, they all fall in the first few percent of their recordings.
    """

    def __init__(self) -> None:
        self._spans: list[tuple[int, int]] = []
        self._fit_as_seconds = True

    def add(self, clip: Clip, spans: Sequence[tuple[Time, Time]]) -> None:
        rate = (clip.fps or _SLOWEST_RATE) * clip.frame_step
        last = clip.frame_number(len(clip.poses))
        for start, end in spans:
            if isinstance(end, int):
                self._spans.append((int(start or 0), end))
                self._fit_as_seconds &= clip.stamps is None and (end - 1) * rate <= last

    def finish(self) -> None:
        if not (self._spans and self._fit_as_seconds):
            return
        usual = statistics.median(end - start for start, end in self._spans)
        if usual < _SHORTEST_CLIP or any(start > 1 for start, _ in self._spans):
            raise UserError(
                f"The manifest's start and end look like seconds: read as frames, a usual row is "
                f"{usual:g} frames long, and all lie at the very start of their recordings. Say "
                "which they are with --time_unit=seconds or --time_unit=frames."
            )

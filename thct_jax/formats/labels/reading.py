"""Reads the recordings that labelled examples point to."""

from collections.abc import Iterator, Sequence

from thct_jax.clip import Clip
from thct_jax.errors import UserError
from thct_jax.formats.detections import NobodyError
from thct_jax.formats.labels.example import Example
from thct_jax.formats.labels.times import UnitCheck, cut, with_rate
from thct_jax.progress import Progress


def read_recordings(
    listed: Sequence[Example], fps: float | None, time_unit: str
) -> Iterator[tuple[list[Example], Clip]]:
    """Each recording that has somebody in it, parsed once for all its examples."""
    by_recording: dict[str, list[Example]] = {}
    for example in sorted(listed, key=lambda example: example.id):
        by_recording.setdefault(example.recording, []).append(example)
    units = UnitCheck()
    with Progress("Reading", len(by_recording), "files") as progress:
        for examples in by_recording.values():
            try:
                recording = _with_its_rate(examples[0].read(), examples, fps)
            except NobodyError:
                continue
            finally:
                progress.advance()
            units.add(recording, [(example.start, example.end) for example in examples])
            yield examples, recording
    if not time_unit:
        units.finish()


def read_cuts(
    listed: Sequence[Example], fps: float | None, time_unit: str
) -> Iterator[tuple[Example, Clip]]:
    """Each example's own part of its recording."""
    for examples, recording in read_recordings(listed, fps, time_unit):
        for example in examples:
            yield example, cut(recording, example.start, example.end)


def _with_its_rate(recording: Clip, examples: list[Example], flag: float | None) -> Clip:
    stated = {example.fps for example in examples if example.fps}
    if len(stated) > 1:
        raise UserError(f"{recording.source}: its rows differ in fps. Give all of them one rate.")
    video = None if recording.fps else examples[0].video_fps
    return with_rate(recording, next(iter(stated), flag or video))

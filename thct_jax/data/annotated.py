"""A whole recording's annotations, as segments of its frames."""

import dataclasses

import numpy as np

from thct_jax.clip import Clip
from thct_jax.data.segments import BACKGROUND, label_frames, segments_of
from thct_jax.data.steps import at_stride, stride_between
from thct_jax.errors import UserError
from thct_jax.formats.labels.example import Example
from thct_jax.formats.labels.times import frame_range


def with_background_named(example: Example) -> Example:
    is_background = example.label.casefold() == BACKGROUND
    return dataclasses.replace(example, label=BACKGROUND) if is_background else example


def at_rate(clip: Clip, rows: np.ndarray, fps: float | None) -> tuple[Clip, np.ndarray]:
    """The recording at `fps`, and its annotated `rows` as segments that do not overlap."""
    labels = label_frames(rows, len(clip.poses))
    if (stride := stride_between(clip.fps, fps)) != 1:
        clip = dataclasses.replace(clip, poses=at_stride(clip.poses, stride))
        labels = labels[np.round(np.arange(len(clip.poses)) * stride).astype(int)]
    return clip, segments_of(labels)


def annotated_rows(examples: list[Example], clip: Clip, classes: list[str]) -> np.ndarray:
    """Each annotation's start, end and class."""
    rows, length = [], len(clip.poses)
    for example in examples:
        start, end = frame_range(clip, example.start, example.end)
        # An estimator writes nothing before its first detection, or after its last.
        overlaps = start < length and end > 0
        if not (overlaps if clip.open_ended else start >= 0 and end <= length):
            seconds = f" or {length / clip.fps:.1f} s" if clip.fps else ""
            raise UserError(
                f"{example.id} lies outside its recording, which has {length:,} frames{seconds}, "
                f"from frame {clip.first_frame}. Check the times and the frame rate."
            )
        rows.append((max(start, 0), min(max(end, start + 1), length), classes.index(example.label)))
    return np.array(rows)

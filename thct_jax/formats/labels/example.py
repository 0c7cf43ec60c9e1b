"""A labelled clip as a folder tree, a manifest or an annotation file lists it."""

import dataclasses
import re
from collections.abc import Callable

from thct_jax.clip import Clip
from thct_jax.formats.labels.times import Time

DEFAULT_PROTOCOL = "default"
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclasses.dataclass(frozen=True)
class Example:
    id: str
    label: str
    recording: str  # The same for all cuts of one recording.
    read: Callable[[], Clip]  # Gives the whole recording.
    splits: dict[str, str]  # By protocol; empty where the user gave none.
    subject: str = ""
    start: Time = None  # In the recording's own frame numbers, or in seconds.
    end: Time = None  # The first frame after the cut.
    fps: float | None = None  # As the user stated it.
    video_fps: float | None = None  # As an annotation tool saw it; the poses' own rate wins.
    fold: str = ""  # The fold of a cross-validation that tests it.


def without_cut(clip_id: str) -> str:
    """The id of the whole recording: monday.csv for monday.csv[120:180]."""
    return re.sub(r"\[[^\[\]]*:[^\[\]]*\]$", "", clip_id)

"""Folders with a file for each frame, as OpenPose and Ultralytics fill them."""

import dataclasses
import itertools
import os
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from thct_jax.clip import Clip
from thct_jax.formats.timing import MAX_STEP, split_name
from thct_jax.formats.tools.openpose import is_openpose_frame, read_openpose
from thct_jax.formats.tools.ultralytics import is_ultralytics_frame, read_ultralytics

_TOOLS = {
    ".json": (is_openpose_frame, read_openpose),
    ".txt": (is_ultralytics_frame, read_ultralytics),
}
_CAMERA = re.compile(r"(?i)(?<=_keypoints)_[0-9]+(?=\.json$)")
_OPENPOSE_DIGITS = 12  # The length of the frame number that follows a video's name.


@dataclasses.dataclass(frozen=True)
class FrameSet:
    """The files of one video."""

    files: list[Path]
    reader: Callable[[Sequence[Path], str, int], Clip]

    def read(self, source: str, entities: int) -> Clip:
        return self.reader(self.files, source, entities)


def visible_entries(folder: Path) -> list[Path]:
    names = sorted(path.name for path in folder.iterdir())
    return [folder / name for name in names if name[0] != "." and name != "__MACOSX"]


def frame_sets(folder: Path) -> dict[str, FrameSet]:
    """The videos whose frames lie in `folder` itself, by name."""
    names = [path.name for path in visible_entries(folder)]
    repeats = further_cameras(names)
    videos = {}
    for suffix, (is_frame, reader) in _TOOLS.items():
        numbered = [name for name in names if name.lower().endswith(suffix) and name not in repeats]
        for prefix, group in _group_by_video(numbered).items():
            files = [folder / name for name in group]
            if any(map(is_frame, itertools.islice(filter(_has_content, files), 3))):
                name = re.sub("[-_. ]$", "", prefix) or "frames"
                videos[name + suffix * (name in videos)] = FrameSet(files, reader)
    return videos


def _has_content(file: Path) -> bool:
    return file.is_file() and os.access(file, os.R_OK) and file.stat().st_size > 0


def further_cameras(names: Sequence[str]) -> set[str]:
    """In 3D, OpenPose repeats X_keypoints.json as X_keypoints_1.json and so on, for each camera."""
    known = set(names)
    return {name for name in names if _CAMERA.search(name) and _CAMERA.sub("", name) in known}


def _group_by_video(names: Sequence[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = defaultdict(list)
    numbers: dict[str, list[str]] = defaultdict(list)
    for name in names:
        if parts := split_name(name):
            groups[parts[0]].append(name)
            numbers[parts[0]].append(parts[1])
    if len(groups) > 1 and _is_one_video(numbers):
        return {min(groups): list(itertools.chain(*groups.values()))}
    return groups


def _is_one_video(numbers_by_prefix: dict[str, list[str]]) -> bool:
    """Images that are named by time differ before their last number too."""
    numbers = list(itertools.chain(*numbers_by_prefix.values()))
    patterns = {re.sub("[0-9]+", "0", prefix) for prefix in numbers_by_prefix}
    if len(patterns) > 1 or len(numbers[0]) == _OPENPOSE_DIGITS:
        return False
    gaps = [
        later - earlier
        for group in numbers_by_prefix.values()
        for earlier, later in itertools.pairwise(sorted(map(int, group)))
    ]
    are_fractions = patterns.pop().endswith("0.") or statistics.median(gaps or [1]) > MAX_STEP
    return are_fractions or len(set(numbers)) == len(numbers)

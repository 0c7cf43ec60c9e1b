"""Finding the recordings in a folder, where one may be a file or a file for each frame."""

import dataclasses
import os
import re
from pathlib import Path

from thct_jax.errors import UserError
from thct_jax.files import is_ours
from thct_jax.formats.frame_folders import frame_sets, further_cameras, visible_entries
from thct_jax.formats.pickles import load_pickle
from thct_jax.formats.reading import READERS, read_clip
from thct_jax.formats.text import read_bytes, read_top
from thct_jax.formats.tools.mmaction import is_record
from thct_jax.video.cache import sha256_of
from thct_jax.video.decoding import is_video
from thct_jax.video.poses import is_pose_file, video_digest

# DeepLabCut, SLEAP and Pose2Sim each save one recording in two forms.
_TWINS = {".h5": ".csv", ".hdf5": ".csv", ".c3d": ".trc"}
_ROW_OF_NUMBERS = re.compile(rb"(?:[0-9][\"\s,;]+[-+.]?[0-9][-+.0-9eE]{0,30}[\"\s,;]+[-+.]?){3}")


@dataclasses.dataclass
class Found:
    recordings: list[Path] = dataclasses.field(default_factory=list)  # Paths for `read_clip`.
    left_out: dict[Path, str] = dataclasses.field(default_factory=dict)  # With the reason.


def find_recordings(folder: Path) -> Found:
    """Everything below `folder`. Where videos share a folder of frames, each is FOLDER/VIDEO."""
    found = _search_all(folder)
    found.left_out |= _videos_with_poses(found.recordings)
    found.recordings = [path for path in found.recordings if path not in found.left_out]
    return found


def find_videos(folder: Path) -> list[Path]:
    return list(filter(_is_video_file, _search_all(folder).recordings))


def is_recording(path: Path) -> bool:
    """Does it exist, or name one of the videos whose frames share a folder?"""
    return path.exists() or (path.parent.is_dir() and path.name in frame_sets(path.parent))


def _why_not_a_clip(file: Path) -> str | None:
    """The reason to skip a file. A damaged clip has none, so that reading it reports the fault."""
    suffix = file.suffix.lower()
    if suffix not in READERS and not is_video(file):
        return "is not a kind of pose file or video"
    if not (file.is_file() and os.access(file, os.R_OK)):
        return None
    is_note = suffix == ".txt" and file.name != "skeleton_pos.txt"
    if is_note and not _ROW_OF_NUMBERS.search(read_top(file)[:8192]):
        return "holds no rows of numbers"
    if suffix in (".pkl", ".pickle") and not _may_be_a_record(file):
        return "is not the poses of one video"
    if suffix in _TWINS and (twin := file.with_suffix(_TWINS[suffix])).is_file():
        return f"is the same recording as {twin.name}"
    return None


def _may_be_a_record(file: Path) -> bool:
    try:
        data = read_bytes(file)
        return b"keypoint" in data and is_record(load_pickle(data, str(file)))
    except UserError:
        return True


def _is_video_file(path: Path) -> bool:
    """A tool may name a folder of frames after its video."""
    return is_video(path) and path.is_file()


def _videos_with_poses(recordings: list[Path]) -> dict[Path, str]:
    """The videos to leave out, with the reason. People keep videos beside the poses from them."""
    videos = set(filter(_is_video_file, recordings))
    if not videos:
        return {}
    others = [path for path in recordings if path not in videos]
    ours = {path for path in others if is_ours(path.resolve(), is_pose_file)}
    if foreign := next((path for path in others if path not in ours and _is_readable(path)), None):
        return dict.fromkeys(videos, f"is a video, and pose files such as {foreign.name} go first")
    by_video = {video_digest(path): path for path in ours}
    twins = {video: by_video.get(sha256_of(video)) for video in videos} if ours else {}
    return {video: f"is the same recording as {twin}" for video, twin in twins.items() if twin}


def _is_readable(path: Path) -> bool:
    """The suffix is not enough, because annotations and a camera's notes use the same ones."""
    try:
        read_clip(path)
    except UserError:
        return False
    return True


def _search_all(folder: Path) -> Found:
    found = Found()
    _search(folder, found, {folder.resolve(), *folder.resolve().parents})
    found.recordings.sort()
    return found


def _search(folder: Path, found: Found, ancestors: set[Path]) -> None:
    videos = frame_sets(folder)
    found.recordings += [folder] if len(videos) == 1 else [folder / name for name in videos]
    entries = visible_entries(folder)
    frames = {file.name for video in videos.values() for file in video.files}
    frames |= further_cameras([path.name for path in entries])
    for path in entries:
        if path.name in frames:
            continue
        if path.is_dir():
            if path.resolve() not in ancestors:  # A link may lead back up.
                _search(path, found, ancestors | {path.resolve()})
        elif len(videos) == 1:
            found.left_out[path] = "lies among the frames of a recording"
        elif reason := _why_not_a_clip(path):
            found.left_out[path] = reason
        else:
            found.recordings.append(path)

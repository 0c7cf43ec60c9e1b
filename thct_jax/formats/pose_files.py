"""`thct poses`: a pose file for each video."""

import os
from collections.abc import Sequence
from pathlib import Path

from thct_jax.errors import UserError
from thct_jax.files import check_replaceable
from thct_jax.formats.each_file import try_each
from thct_jax.formats.labels.spelling import as_unicode
from thct_jax.formats.recordings import find_videos
from thct_jax.video.decoding import SUFFIXES, is_video
from thct_jax.video.estimator import PoseEstimator
from thct_jax.video.poses import is_pose_file, video_poses


def write_pose_files(paths: Sequence[Path], out: Path, estimator: PoseEstimator) -> None:
    """`paths` are videos, or folders of them. Prints a line for each file that it writes."""
    if out.is_file() or (out.suffix.lower() == ".npz" and not out.is_dir()):
        raise UserError(f"--out={out} names a file. Give a folder for the videos' pose files.")
    targets = _targets(paths, out)
    out.mkdir(parents=True, exist_ok=True)

    def write(video: Path) -> None:
        found = video_poses(video, estimator)
        found.save(targets[video])
        people = found.poses.any(axis=(2, 3)).sum(axis=1).max()
        who = f"up to {people} {'people' if people > 1 else 'person'}" if people else "nobody"
        frames = f"{len(found.poses):,} frame{'s' * (len(found.poses) > 1)}"
        print(as_unicode(f"{targets[video]}: {frames}, {found.fps:g} a second, {who}"), flush=True)

    try_each(list(targets), write, "videos could not be read")


def _targets(paths: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Each video's pose file. Folders keep their structure, so class folders remain classes."""
    videos = [video for path in paths for video in _videos_at(path)]
    root = os.path.commonpath([_absolute(p if p.is_dir() else p.parent) for p in paths])
    sources: dict[Path, Path] = {}
    for video in videos:
        target = out / _absolute(video).relative_to(root).with_suffix(".npz")
        if not (other := sources.setdefault(target, video)).samefile(video):
            raise UserError(f"Both {other} and {video} would become {target}. Rename one.")
        check_replaceable(target, is_pose_file)
    return {video: target for target, video in sources.items()}


def _videos_at(path: Path) -> list[Path]:
    if not path.exists():
        raise UserError(f"{path}: there is no such file. Check the path.")
    if videos := find_videos(path) if path.is_dir() else [path] * is_video(path):
        return videos
    raise UserError(
        f"{path}: {'holds' if path.is_dir() else 'is'} no video. Give {', '.join(SUFFIXES)} files."
    )


def _absolute(path: Path) -> Path:
    """Does not follow links, because the user knows a video by the link's name."""
    return Path(os.path.normpath(path.absolute()))

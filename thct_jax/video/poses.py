"""Everybody's poses in a video, estimated once."""

import contextlib
import dataclasses
import json
from pathlib import Path

import numpy as np

from thct_jax.clip import check_limits
from thct_jax.errors import UserError
from thct_jax.files import MARK, atomic_write
from thct_jax.progress import say
from thct_jax.skeletons import EstimatorFile
from thct_jax.tracking.people import MAX_CROWD, follow_people
from thct_jax.video.cache import cache_folder, sha256_of
from thct_jax.video.decoding import Video
from thct_jax.video.estimator import BODY_SHAPE, SKELETON, PoseEstimator
from thct_jax.video.frame_rate import at_constant_rate

ESTIMATOR_KEY = f"{MARK}_estimator"  # It also shows that a pose file is ours.
_CACHE_VERSION = 1  # Raise it when the same video and weights come to give other poses.


@dataclasses.dataclass(frozen=True, eq=False)
class VideoPoses:
    poses: np.ndarray  # [T, M, 17, 3], with a slot for each of those who are in view at once.
    fps: float
    video_frames: np.ndarray  # [T]: which of the video's own frames each is, or -1.
    is_damaged: bool
    estimator: EstimatorFile
    video_sha256: str

    def save(self, path: Path) -> None:
        with atomic_write(path) as temporary, temporary.open("wb") as file:
            np.savez_compressed(
                file,
                poses=self.poses,
                fps=self.fps,
                joint_names=np.array(SKELETON.joint_names),
                video_frames=self.video_frames,
                is_damaged=self.is_damaged,
                video_sha256=self.video_sha256,
                allow_pickle=False,
                **{ESTIMATOR_KEY: json.dumps(dataclasses.asdict(self.estimator))},
            )


def is_pose_file(path: Path) -> bool:
    """Did `VideoPoses.save` write it?"""
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
        return ESTIMATOR_KEY in stored


def video_digest(pose_file: Path) -> str:
    """The SHA-256 of the video from which a pose file was made."""
    with np.load(pose_file) as stored:
        return str(stored.get("video_sha256"))


def video_poses(path: Path, estimator: PoseEstimator) -> VideoPoses:
    """Estimates the poses, unless the cache has them for the same video and weights."""
    try:
        digest = sha256_of(path)
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    cached = cache_folder("poses") / f"{digest}-{estimator.file.sha256[:16]}-{_CACHE_VERSION}.npz"
    if not (found := _load(cached, estimator.file, digest)):
        found = _estimate(Video(path), estimator, digest)
        with contextlib.suppress(OSError):  # The cache is optional, and the home may be read-only.
            found.save(cached)
    if found.is_damaged:
        seconds = len(found.poses) / found.fps
        say(f"{path}: is cut short or damaged. The {seconds:.1f} s that can be read are used.")
    return found


def _load(path: Path, estimator: EstimatorFile, digest: str) -> VideoPoses | None:
    with contextlib.suppress(Exception), path.open("rb") as file:  # Missing or damaged.
        stored = np.load(file)
        poses, fps, shown = stored["poses"], float(stored["fps"]), stored["video_frames"]
        return VideoPoses(poses, fps, shown, bool(stored["is_damaged"]), estimator, digest)
    return None


def _estimate(video: Video, estimator: PoseEstimator, digest: str) -> VideoPoses:
    source, times, counts = str(video.path), [], []
    # One buffer takes all bodies. Small arrays that stay between freed images fragment the heap,
    # which then grows by a part of an image for every frame.
    buffer = bytearray()
    for time, image in video.frames(video.path.name):
        found = estimator(image)
        buffer += found.tobytes()
        times.append(time)
        counts.append(len(found))
    bodies = np.frombuffer(buffer, np.float32).reshape(-1, *BODY_SHAPE)
    fps, shown = at_constant_rate(np.array(times), video.stated_fps, source)
    slots = min(max(*counts, 1), MAX_CROWD)
    check_limits((max(len(shown), len(times)), slots, *BODY_SHAPE), source)
    frames = np.repeat(np.arange(len(times)), counts)
    poses = follow_people(frames, bodies, len(times), slots).poses[shown]
    poses[shown < 0] = 0
    if (used := poses.any(axis=(0, 2, 3))).any():
        poses = poses[:, used]
    return VideoPoses(poses, fps, shown, video.is_damaged, estimator.file, digest)

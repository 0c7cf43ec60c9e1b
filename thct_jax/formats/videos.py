"""Videos as clips, through the pose estimator."""

import dataclasses
import os
from pathlib import Path

from thct_jax.clip import Clip
from thct_jax.formats.detections import NobodyError
from thct_jax.tracking.people import keep_main, slots_for
from thct_jax.video.estimator import SKELETON, PoseEstimator
from thct_jax.video.poses import VideoPoses, video_poses

Model = str | os.PathLike[str] | PoseEstimator | None  # RTMO's ONNX file; by default RTMO-s.


def read_video(path: Path, entities: int, model: Model) -> Clip:
    estimator = model if isinstance(model, PoseEstimator) else PoseEstimator(model)
    return clip_of(video_poses(path, estimator), str(path), entities)


def clip_of(found: VideoPoses, source: str, entities: int) -> Clip:
    names, estimator = SKELETON.joint_names, found.estimator
    everyone = Clip(found.poses, source, fps=found.fps, joint_names=names, estimator=estimator)
    return main_people(everyone, entities)


def main_people(everyone: Clip, entities: int) -> Clip:
    """Keeps the main people of a video. Its pose file goes through the same step."""
    in_view = everyone.poses.any(axis=(2, 3)).sum(axis=1)
    if not in_view.any():
        raise NobodyError(everyone.source)
    poses = keep_main(everyone.poses, slots_for(entities, in_view), has_score=True).poses
    return dataclasses.replace(everyone, poses=poses, has_score=True, skeleton=SKELETON)

"""The JSON of MMPose's demo scripts and of its inferencer."""

import itertools
from typing import Any

import numpy as np

from thct_jax import skeletons
from thct_jax.clip import Clip, check_limits
from thct_jax.formats.detections import (
    Detections,
    Listing,
    add_scores,
    skeleton_by_count,
    tracking_ids,
)
from thct_jax.formats.json_files import lists_records_with
from thct_jax.formats.timing import time_by_number

_FLAT_SKELETONS = (
    skeletons.COCO_17,
    skeletons.MEDIAPIPE_HAND,
    skeletons.HALPE_26,
    skeletons.COCO_WHOLEBODY,
    skeletons.HALPE_136,
)
_SOLID_SKELETONS = (skeletons.H36M, skeletons.COCO_WHOLEBODY)
_ONE_SPOT = 0.05  # Roots this close, as a share of the joints' reach, are on one spot.


def is_mmpose(content: Any) -> bool:
    if isinstance(content, dict):
        return "instance_info" in content
    is_image = lists_records_with(content, "keypoint_scores") and "image_id" not in content[0]
    return is_image or lists_records_with(content, "instances")


def parse_mmpose(content: Any, source: str, entities: int) -> Clip:
    meta = content.get("meta_info", {}) if isinstance(content, dict) else {}
    frames = content["instance_info"] if isinstance(content, dict) else content
    if not lists_records_with(frames, "instances"):  # The people of one image.
        frames = [{"frame_id": 0, "instances": frames}]
    listing = Listing.of(frames, "frame_id", "instances", source)
    people, rows = listing.people, listing.rows
    coordinates = people[0]["keypoints"].shape[-1]
    if coordinates not in (2, 3):
        raise ValueError(f"a keypoint has {coordinates} coordinates")
    bodies = listing.stack("keypoints", coordinates)
    if has_score := "keypoint_scores" in people[0]:
        bodies = add_scores(bodies, listing.stack("keypoint_scores", 1)[..., 0])

    timing = time_by_number(listing.numbers, source).of(rows)
    ids = tracking_ids([person.get("track_id") for person in people], timing.frames)
    joints = bodies.shape[1]
    names = _joint_names(meta.get("keypoint_id2name", {}), joints)
    usual = _FLAT_SKELETONS if coordinates == 2 else _SOLID_SKELETONS
    skeleton = _skeleton(str(meta.get("dataset_name")), joints)
    skeleton = skeleton or (None if names else skeleton_by_count(joints, usual))
    if ids is not None or coordinates == 2 or not _are_lifted(bodies):
        detections = Detections(source, bodies, timing, has_score, ids)
        return detections.main_people(entities, skeleton=skeleton, joint_names=names)

    # The tracker would take people who stand on one spot for copies of one person.
    check_limits((timing.length, np.bincount(rows).max(), joints), source)
    ids = _ids_by_order(np.split(bodies, np.flatnonzero(np.diff(rows)) + 1))
    kept = np.isin(ids, np.argsort(-np.bincount(ids), kind="stable")[:entities])
    detections = Detections(source, bodies[kept], timing.of(kept), has_score, ids[kept])
    return detections.every_entity(
        entities, ids_may_change=False, skeleton=skeleton, joint_names=names
    )


def _are_lifted(bodies: np.ndarray) -> bool:
    """Poses that were lifted from 2D all have their root on one spot of the floor."""
    floor = np.abs(bodies[..., :2])
    return bool(np.isfinite(bodies).all() and floor[:, 0].max() < _ONE_SPOT * floor.max())


def _ids_by_order(frames: list[np.ndarray]) -> np.ndarray:
    """Their places cannot tell such people apart, but the lifter lists them by a track id that it
    does not save. So the order holds until somebody comes or goes, and then their poses decide."""
    from scipy.optimize import linear_sum_assignment

    ids = [np.arange(len(frames[0]))]
    for before, after in itertools.pairwise(frames):
        current = ids[-1]
        if len(after) != len(before):
            distances = np.linalg.norm(before[:, None, :, :3] - after[..., :3], axis=-1)
            stayed, places = linear_sum_assignment(distances.mean(axis=-1))
            current = np.full(len(after), -1)
            current[places] = ids[-1][stayed]
            current[current < 0] = np.setdiff1d(range(len(after)), current)[: (current < 0).sum()]
        ids.append(current)
    return np.concatenate(ids)


def _joint_names(names_by_id: dict[str, str], joints: int) -> tuple[str, ...] | None:
    if len(names_by_id) != joints:
        return None
    return tuple(str(names_by_id[str(joint)]) for joint in range(joints))


def _skeleton(data_set: str, joints: int) -> skeletons.Skeleton | None:
    known = {"coco": skeletons.COCO_17, "h36m": skeletons.H36M, "posetrack18": skeletons.POSETRACK}
    return skeleton_by_count(joints, [known[data_set]]) if data_set in known else None

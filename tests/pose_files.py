"""Writers of each format that users bring. Poses are [T, M, V, C]; an absent body is all zeros."""

import json
import pickle

import numpy as np


def walkers(frames=12, people=2, joints=15, channels="xyz", seed=0):
    """Made-up people who stand apart, from left to right, and sway."""
    rng = np.random.default_rng(seed)
    coordinates = len(channels.removesuffix("s"))
    poses = rng.uniform(0, 100, (1, people, joints, coordinates)) + 50
    poses = poses + rng.normal(0, 1, (frames, people, joints, coordinates)).cumsum(axis=0) / 4
    poses[..., 0] += 200 * np.arange(people)[:, None]
    if channels.endswith("s"):
        poses = np.concatenate([poses, rng.uniform(0.5, 1, (*poses.shape[:3], 1))], axis=-1)
    return poses.round(3).astype(np.float32)


def write_csv(path, poses, channels=None, first_frame=0):
    """`channels` is xy, xyz, xys or xyzs. Absent bodies get no rows."""
    names = ["score" if name == "s" else name for name in channels or "xyzs"[: poses.shape[3]]]
    lines = [",".join(["frame", "entity", "joint", *names])]
    for frame, entity in np.argwhere(poses.any(axis=(2, 3))):
        for joint, values in enumerate(poses[frame, entity]):
            lines.append(",".join(map(str, [first_frame + frame, entity, joint, *values])))
    return _write(path, "\n".join(lines) + "\n")


def write_openpose(folder, poses_with_score, shuffle_seed=None, first_frame=0):
    for frame, bodies in enumerate(_listed(poses_with_score, shuffle_seed), first_frame):
        flat = poses_with_score.shape[3] == 3
        people = [
            {
                "person_id": [-1],
                "pose_keypoints_2d": body if flat else [],
                "pose_keypoints_3d": [] if flat else body,
            }
            for body in bodies
        ]
        path = folder / f"cam2_{frame:012}_keypoints.json"
        _write(path, json.dumps({"version": 1.3, "people": people}))
    return folder


def write_alphapose(path, poses_with_score, shuffle_seed=None, first_frame=0):
    results = [
        {"image_id": f"{frame}.jpg", "category_id": 1, "keypoints": body, "score": 2.5, "idx": [0]}
        for frame, bodies in enumerate(_listed(poses_with_score, shuffle_seed), first_frame)
        for body in bodies
    ]
    return _write(path, json.dumps(results))


def write_npy(path, poses):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, poses)
    return path


def write_manifest(path, header, rows):
    return _write(path, "".join(",".join(map(str, row)) + "\n" for row in [header.split(), *rows]))


def write_annotations(path, clips, split=None, has_score=False):
    """An MMAction2 pickle, from {name: (poses, label)}."""
    annotations = []
    for name, (poses, label) in clips.items():
        points = poses.swapaxes(0, 1)
        entry = {"frame_dir": name, "label": label, "total_frames": len(poses), "keypoint": points}
        if has_score:
            entry |= {"keypoint": points[..., :-1], "keypoint_score": points[..., -1]}
        annotations.append(entry)
    path.write_bytes(pickle.dumps({"split": split or {}, "annotations": annotations}))
    return path


def _listed(poses, shuffle_seed):
    rng = np.random.default_rng(shuffle_seed)
    for bodies in poses:
        bodies = bodies if shuffle_seed is None else rng.permutation(bodies)
        yield [[float(str(value)) for value in body.ravel()] for body in bodies if body.any()]


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path

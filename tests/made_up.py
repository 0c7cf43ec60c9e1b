"""Made-up raw files in the exact layouts of NTU, H2O and Assembly101.

The poses are random walks, with nothing to learn. Each writer returns what it wrote.
"""

import io
import itertools
import json
import tarfile
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

NTU_NAMES = tuple(
    f"S{setup:03}C{camera:03}P{performer:03}R001A{action:03}"
    for setup, actions in (
        (1, (1, 50, 58)),
        (2, (2, 51, 60)),
        (18, (61, 106, 120)),
        (19, (62, 107, 112)),
    )
    for camera, performer, action in itertools.product((1, 2), (4, 6), actions)
)
H2O_TAKES = {"train": "subject1/h1/0", "val": "subject3/k2/0", "test": "subject4/h1/0"}
ASSEMBLY101_COUNTS = {"train": 12, "validation": 10, "test_challenge": 9}
_ASSEMBLY101_LABELS = "action_id,verb_id,noun_id,action_cls,verb_cls,noun_cls"


def random_walk(rng: np.random.Generator, frames: int, entities: int, joints: int) -> np.ndarray:
    """Upright, drifting clouds of points a metre apart: [T, M, V, 3]."""
    shape = rng.uniform(-1, 1, (entities, joints, 3)) * (0.2, 0.9, 0.1)
    places = np.arange(entities)[:, None, None] * (1.0, 0, 0) + (0, 0, 3)
    return places + shape + rng.normal(0, 0.003, (frames, entities, joints, 3)).cumsum(axis=0)


def ntu_text(frames: Sequence[dict[int, np.ndarray]]) -> bytes:
    """A .skeleton file, from each frame's joints [25, 3] by body id."""
    unused = "277.4191 191.8218 1036.233 519.1677 -0.2059419 0.05349901 0.9692109 -0.1239193 2"
    lines = [str(len(frames))]
    for bodies in frames:
        lines.append(str(len(bodies)))
        for body, joints in bodies.items():
            lines += [f"{72057594037931101 + body} 0 1 1 1 1 0 0.02764709 0.05745083 2", "25"]
            lines += [f"{x:.7g} {y:.7g} {z:.7g} {unused}" for x, y, z in joints.tolist()]
    return "\r\n".join([*lines, ""]).encode()


def write_ntu(
    folder: Path,
    names: Sequence[str] = NTU_NAMES,
    frames: int = 16,
    archives: bool = False,
) -> dict[str, np.ndarray]:
    """Two people in each file. To write many quickly, contents repeat after 64 files."""
    rng = np.random.default_rng(0)
    poses = [random_walk(rng, frames + k % 5 - 2, 2, 25) for k in range(min(64, len(names)))]
    texts = [ntu_text([dict(enumerate(frame)) for frame in clip]) for clip in poses]
    for setups, first in (("s001_to_s017", True), ("s018_to_s032", False)):
        inner = "nturgb+d_skeletons/" if first or not archives else ""
        files = (
            (f"{inner}{name}.skeleton", text)
            for name, text in zip(names, itertools.cycle(texts))
            if (name < "S018") == first
        )
        write_files(folder / f"nturgbd_skeletons_{setups}.zip" if archives else folder, files)
    return dict(zip(names, itertools.cycle(poses)))


def write_h2o(folder: Path, clips: int = 8, archives: bool = False) -> dict[str, np.ndarray]:
    """One take for each split. Clip k covers frames 6k + 1 to 7k + 8, and has action 5k % 36 + 1.

    The left hand is not annotated in every fifth frame. Returns each take's [T, 3, 21, 3].
    """
    rng = np.random.default_rng(0)
    takes, tables = {}, {}
    for split, take in H2O_TAKES.items():
        takes[take] = poses = (random_walk(rng, 7 * clips + 5, 3, 21) / 10).round(6)
        files = {}
        for frame, (left, right, box) in enumerate(poses.reshape(len(poses), 3, -1).tolist()):
            lines = {
                "hand_pose": [float(frame % 5 > 0), *left, 1.0, *right],
                "obj_pose": [3.0, *box],
            }
            if split != "test":
                lines["action_label"] = [5 * ((frame - 1) // 6) % 36 + 1]
            for kind, numbers in lines.items():
                text = "".join(f"{number} " for number in numbers)
                files[f"{take}/cam4/{kind}/{frame:06}.txt"] = text.encode()
        write_files(folder / f"{take[:8]}_pose_v1_1.tar.gz" if archives else folder, files.items())
        rows = [["id", "path", "action_label", "start_act", "end_act", "start_frame", "end_frame"]]
        for k in range(clips):
            row = [k + 1, take, 5 * k % 36 + 1, 6 * k + 1, 7 * k + 8, 0, len(poses) - 1]
            rows.append(list(map(str, row)))
        text = "".join(" ".join(row[:2] + row[2 + (split == "test") :]) + "\n" for row in rows)
        tables[f"label_split/action_{split}.txt"] = text.encode()
    write_files(folder / "label_split.zip" if archives else folder, tables.items())
    return takes


def assembly101_text(poses: np.ndarray, cleaned: bool) -> bytes:
    """A recording's JSON, from [T, 2, 21, 3]."""
    frames = [{"0": left, "1": right} for left, right in poses.tolist()]
    if cleaned:
        return json.dumps(dict(enumerate(frames))).encode()
    confidence = {"0": 0.9, "1": 0.8}
    return json.dumps(
        [
            {"frame_index": number, "landmarks": hands, "tracking_confidence": confidence}
            for number, hands in enumerate(frames)
        ]
    ).encode()


def write_assembly101(
    folder: Path,
    counts: dict[str, int] = ASSEMBLY101_COUNTS,
    recordings: int = 3,
    frames: int = 160,
    segment_frames: int = 12,
    cleaned: bool = False,
    official: bool = False,
) -> dict[str, np.ndarray]:
    """Returns each recording's [T, 2, 21, 3]. The last segment of each split has no pose file.

    `cleaned` writes AssemblyPoses.zip in place of poses@60fps, and `official` the annotations
    with a row for each camera in place of the pose baseline's. Both give the same clips.
    """
    rng = np.random.default_rng(0)
    names = [f"nusar-2021_action_both_{9000 + k}-a01_user_id_2021-02-01" for k in range(recordings)]
    poses = [(100 * random_walk(rng, frames, 2, 21)).astype(np.float32) for _ in names[:3]]
    texts = itertools.cycle([assembly101_text(recording, cleaned) for recording in poses])
    inner = "assembly101_camera_and_hand_poses/landmarks3D" if cleaned else "poses@60fps"
    files = ((f"{inner}/{name}.json", text) for name, text in zip(names, texts, strict=False))
    write_files(folder / "AssemblyPoses.zip" if cleaned else folder, files)

    def labels(action: int) -> str:
        verb, noun = action % 24, action % 90
        return f"{action:04},{verb:04},{noun:04},do {action},move {verb},part {noun}"

    tables = {"actions": [f"id,{_ASSEMBLY101_LABELS}"]}
    tables["actions"] += [f"{row},{labels((row + 10) % 1380)}" for row in range(1380)]
    for split, count in counts.items():
        challenge = split == "test_challenge"
        columns = "is_shared" if challenge else f"{_ASSEMBLY101_LABELS},toy_id,toy_name,is_shared"
        views = ["/C10095_rgb.mp4", "/C10119_rgb.mp4"] if official and not challenge else [""]
        rows = [f"id,video,start_frame,end_frame,{columns}" + ",is_RGB" * bool(views[0])]
        for view, k in itertools.product(views, range(count)):
            video = names[k % recordings] if k + 1 < count else "nusar-2021_no_poses"
            start = 7 * k % ((frames - segment_frames) // 2)
            span = [start, start + segment_frames // 2]
            start, end = span if challenge or official else [2 * frame + 1 for frame in span]
            rest = "0" if challenge else f"{labels(137 * k % 1380)},a01,truck,0" + ",1" * official
            rows.append(f"{len(rows) - 1:07},{video}{view},{start:09},{end:09},{rest}")
        tables[split] = rows
    files = ((f"{name}.csv", "\n".join([*rows, ""]).encode()) for name, rows in tables.items())
    write_files(folder / "annotations", files)
    return dict(zip(names, itertools.cycle(poses)))


def write_files(target: Path, files: Iterable[tuple[str, bytes]]) -> None:
    """Writes into a .zip, a .tar.gz or a folder."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.suffix == ".zip":
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in files:
                archive.writestr(name, content)
    elif target.suffix == ".gz":
        with tarfile.open(target, "w:gz", compresslevel=1) as tar:
            for name, content in files:
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    else:
        for name, content in files:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(content)

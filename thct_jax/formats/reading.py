"""`read_clip`: one entry to every format that holds a single recording."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from thct_jax.clip import Clip
from thct_jax.errors import UserError
from thct_jax.formats.arrays import read_npy, read_npz
from thct_jax.formats.benchmarks.ntu import read_ntu
from thct_jax.formats.benchmarks.sbu import VALUES_IN_A_ROW, read_sbu
from thct_jax.formats.detections import NobodyError
from thct_jax.formats.frame_folders import frame_sets
from thct_jax.formats.hdf5 import open_hdf5
from thct_jax.formats.json_files import describe, layout_named, read_json
from thct_jax.formats.number_rows import has_row_of
from thct_jax.formats.tables import long, wide
from thct_jax.formats.text import decode, possible_headers, read_bytes, read_top, to_utf8
from thct_jax.formats.tools import azure_kinect, coco, deeplabcut, mmpose, openpose, sleap, stgcn
from thct_jax.formats.tools.bvh import read_bvh
from thct_jax.formats.tools.c3d import read_c3d
from thct_jax.formats.tools.mmaction import read_mmaction
from thct_jax.formats.tools.trc import read_trc
from thct_jax.formats.tools.ultralytics import is_ultralytics_frame, read_ultralytics
from thct_jax.formats.videos import Model, read_video
from thct_jax.video.decoding import is_video

Reader = Callable[[Path], Clip]  # `read_clip`, with its options chosen.

# Where tools share a suffix: how to tell each one's content, and how to parse it.
_JSON_KINDS = {
    "OpenPose's JSON": (openpose.is_frame, openpose.parse_frame),
    "MMPose's JSON": (mmpose.is_mmpose, mmpose.parse_mmpose),
    "COCO's or AlphaPose's JSON": (coco.is_coco, coco.parse_coco),
    "Azure Kinect's JSON": (azure_kinect.is_azure_kinect, azure_kinect.parse_azure_kinect),
    "Kinetics-skeleton JSON": (stgcn.is_kinetics_skeleton, stgcn.parse_kinetics_skeleton),
    "AlphaPose's JSON": (openpose.is_frames_by_image, openpose.parse_frames_by_image),
}
_TABLE_KINDS = (
    (deeplabcut.is_deeplabcut, deeplabcut.parse_deeplabcut),
    (long.is_long, long.parse_long),
    (wide.is_wide, wide.parse_wide),
)


def read_clip(path: str | os.PathLike[str], entities: int = 2, model: Model = None) -> Clip:
    """Reads a whole recording. Where it lists any number of people, keeps the main `entities`.

    A video's poses are estimated by `model`, which is an ONNX file of RTMO or a `PoseEstimator`.
    """
    path = Path(path)
    try:
        if path.is_dir():
            return _read_folder(path, entities)
        if not path.is_file():
            return _read_frame_set(path, entities)
        if is_video(path):
            return read_video(path, entities, model)
        if path.suffix.lower() not in READERS:
            raise UserError(
                f"{path}: is not a known kind of clip. Give a {', '.join(READERS)} file, a video, "
                "or a folder of OpenPose's or Ultralytics' frames."
                + _HINTS.get(path.suffix.lower(), "")
            )
        return READERS[path.suffix.lower()](path, entities)
    except MemoryError:
        raise UserError(f"{path}: does not fit in memory. Split the recording.") from None
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error


def _read_folder(folder: Path, entities: int) -> Clip:
    videos = frame_sets(folder)
    if not videos and (folder / "labels").is_dir():  # Where Ultralytics puts them.
        return _read_folder(folder / "labels", entities)
    if not videos:
        raise UserError(
            f"{folder}: is a folder without OpenPose's or Ultralytics' numbered frames. "
            "Name one clip's file."
        )
    if len(videos) > 1:
        raise UserError(
            f"{folder}: holds the frames of {len(videos)} videos ({', '.join(list(videos)[:5])}). "
            f"Name one, as in {folder / next(iter(videos))}."
        )
    return videos.popitem()[1].read(str(folder), entities)


def _read_frame_set(path: Path, entities: int) -> Clip:
    """FOLDER/VIDEO names one of several videos whose frames share a folder."""
    videos = frame_sets(path.parent) if path.parent.is_dir() else {}
    if path.name not in videos:
        raise UserError(f"{path}: there is no such file. Check the path.")
    return videos[path.name].read(str(path), entities)


def _read_json(path: Path, entities: int) -> Clip:
    content = read_json(path)
    if content in ([], {}) or (isinstance(content, dict) and content.get("annotations") == []):
        raise NobodyError(str(path))
    for kind, (fits, parse) in _JSON_KINDS.items():
        if fits(content):
            with layout_named(str(path), kind):
                return parse(content, str(path), entities)
    raise UserError(
        f"{path}: holds {describe(content)}, which is no known kind of pose JSON. Give the JSON "
        "of OpenPose, AlphaPose, COCO, MMPose, Azure Kinect or Kinetics-skeleton."
    )


def _read_table(path: Path, entities: int) -> Clip:
    data = to_utf8(read_bytes(path))
    for header in possible_headers(data):
        for fits, parse in _TABLE_KINDS:
            if fits(header):
                return parse(data, header, str(path), entities)
    first_line = re.split("[\r\n]", decode(data[:4096]).strip())[0]
    found = f"begins with {first_line[:80]!r}" if first_line else "is empty"
    others = " A .txt may also be SBU's rows of 91 numbers, or Ultralytics' labels."
    raise UserError(
        f"{path}: {found}, and has no known header. A table needs the columns frame, joint, x and "
        "y; or columns such as nose_x and nose_y for each joint; or DeepLabCut's header rows."
        + others
        * (path.suffix.lower() == ".txt")
    )


def _read_text(path: Path, entities: int) -> Clip:
    if is_ultralytics_frame(path):
        return read_ultralytics([path], str(path), entities)
    top = read_top(path)
    has_header = any(fits(header) for header in possible_headers(top) for fits, _ in _TABLE_KINDS)
    if not has_header and (has_row_of(top, VALUES_IN_A_ROW) or path.name == "skeleton_pos.txt"):
        return read_sbu(path)
    return _read_table(path, entities)


def _read_hdf5(path: Path, entities: int) -> Clip:
    with open_hdf5(path) as file:
        if sleap.is_sleap(file):
            return sleap.parse_sleap(file, str(path), entities)
        if (group := deeplabcut.find_pandas_table(file)) is not None:
            return deeplabcut.parse_deeplabcut_hdf5(group, str(path))
        raise UserError(
            f"{path}: holds {str(list(file)[:8])[:200]}, which is no known kind of HDF5. "
            "Give DeepLabCut's predictions or SLEAP's analysis file."
        )


READERS: dict[str, Callable[[Path, int], Clip]] = {
    ".npy": lambda path, _: read_npy(path),
    ".npz": read_npz,
    ".csv": _read_table,
    ".tsv": _read_table,
    ".txt": _read_text,
    ".json": _read_json,
    ".h5": _read_hdf5,
    ".hdf5": _read_hdf5,
    ".pkl": read_mmaction,
    ".pickle": read_mmaction,
    ".trc": read_trc,
    ".bvh": read_bvh,
    ".c3d": read_c3d,
    ".skeleton": lambda path, _: read_ntu(path),
}
_HINTS = {
    ".slp": " In SLEAP, choose File, Export Analysis HDF5 or CSV.",
    ".xlsx": " In Excel, save the sheet as CSV.",
}

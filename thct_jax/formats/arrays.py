"""NumPy's .npy and .npz files of [T, M, V, C]."""

import dataclasses
import json
import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from thct_jax.clip import Clip, check_limits, clean_bodies
from thct_jax.errors import UserError
from thct_jax.formats.text import check_signature, check_size, damage_named
from thct_jax.formats.videos import main_people
from thct_jax.skeletons import EstimatorFile
from thct_jax.video.estimator import BODY_SHAPE
from thct_jax.video.poses import ESTIMATOR_KEY

_CROWD = 8  # An array with more entities, and hardly any frames or joints, is transposed.
_METADATA = ("fps", "joint_names", "entity_names", ESTIMATOR_KEY)  # Optional in an .npz.
_MAX_METADATA_BYTES = 2**20


def read_npy(path: Path) -> Clip:
    with path.open("rb") as file:
        return _read_poses(file, path.stat().st_size, str(path))


def read_npz(path: Path, entities: int) -> Clip:
    with path.open("rb") as file, damage_named(str(path), "an .npz file"):
        check_signature(file.read(16), [b"PK"], str(path), "an .npz file")
        archive = zipfile.ZipFile(file)
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        metadata = {
            name: _read_metadata(archive, members.pop(name))
            for name in _METADATA
            if name in members
        }
        if len(members) != 1 and "poses" not in members:
            raise UserError(
                f"{path}: holds the arrays {list(members)[:9]}. "
                "Save only one, or call the one with the poses 'poses'."
            )
        member = members.get("poses") or members.popitem()[1]
        with archive.open(member) as stream:
            clip = _read_poses(stream, member.file_size, str(path))
        clip = _with_metadata(clip, metadata)
    return main_people(clip, entities) if clip.estimator else clip


def clip_from_array(poses: np.ndarray, source: str, has_score: bool | None = None) -> Clip:
    """Two channels are x, y and four are x, y, z, confidence. For three, see `has_score`."""
    poses = poses.reshape(_clip_shape(poses.shape, poses.dtype, source))
    has_score = {2: False, 3: has_score, 4: True}[poses.shape[-1]]
    # A long recording that is already clean is not copied.
    if poses.dtype == np.float32 and not has_score and not np.isnan(poses.min(initial=0)):
        return Clip(poses, source, has_score)
    poses, origin = clean_bodies(poses, has_score)
    return Clip(poses, source, has_score, origin=origin)


def _read_poses(stream: IO[bytes], size: int, source: str) -> Clip:
    """Checks the header first, so that nothing is unpacked for an array that is refused."""
    check_size(size, source)
    check_signature(stream.read(16), [np.lib.format.MAGIC_PREFIX], source, "an .npy file")
    stream.seek(0)
    with damage_named(source, "an .npy file"):
        if np.lib.format.read_magic(stream) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
        _clip_shape(shape, dtype, source)
        expected, found = math.prod(shape) * dtype.itemsize, size - stream.tell()
        if found != expected or min(shape) < 0:
            raise UserError(
                f"{source}: an array of shape {shape} takes {expected:,} bytes, but the file has "
                f"{found:,}. It is cut short or damaged: copy or save it again."
            )
        stream.seek(0)
        poses = np.lib.format.read_array(stream, allow_pickle=False)
    return clip_from_array(np.ascontiguousarray(poses), source)


def _clip_shape(shape: tuple[int, ...], dtype: np.dtype, source: str) -> tuple[int, ...]:
    """The [T, M, V, C] of an array. One without an axis for entities holds one person."""
    if dtype.kind not in "fiu":
        raise UserError(f"{source}: holds {dtype} values. Save one plain array of numbers.")
    if len(shape) in (3, 4):
        full = frames, entities, joints, channels = (
            shape if len(shape) == 4 else (shape[0], 1, *shape[1:])
        )
        if entities > 2 and joints == 2 and channels < frames:
            remedy = "If it is SLEAP's [frames, nodes, 2, tracks], save transpose(0, 3, 1, 2)."
        elif channels not in (2, 3, 4) or (entities > _CROWD and (0 < frames <= 5 or joints <= 4)):
            remedy = "Put the axes in that order with numpy.transpose or reshape."
        else:
            check_limits(full, source)
            return full
    else:
        remedy = "Reshape it."
    raise UserError(
        f"{source}: has shape {shape}, but a clip is [T, M, V, C]: "
        f"(frames, entities, joints, 2 to 4 channels), or [T, V, C] for one person. {remedy}"
    )


def _read_metadata(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """An empty array stands for one that is too large, or that only a pickle could load."""
    try:
        if member.file_size <= _MAX_METADATA_BYTES:
            return np.lib.format.read_array(archive.open(member), allow_pickle=False)
    except ValueError:
        pass
    return np.empty(0)


def _with_metadata(clip: Clip, metadata: dict[str, np.ndarray]) -> Clip:
    """Arrays of these names that do not fit the poses mean something else, and are ignored."""
    fields: dict[str, Any] = {}
    fps = metadata.get("fps", np.empty(0))
    if fps.size == 1 and fps.dtype.kind in "fiu" and 0 < fps.item() < math.inf:
        fields["fps"] = float(fps.item())
    for name, count in zip(("entity_names", "joint_names"), clip.poses.shape[1:], strict=False):
        names = metadata.get(name, np.empty(0))
        if names.shape == (count,) and names.dtype.kind == "U":
            fields[name] = tuple(names.tolist())
    if ESTIMATOR_KEY in metadata and clip.poses.shape[2:] == BODY_SHAPE:
        fields["estimator"] = EstimatorFile.from_json(json.loads(metadata[ESTIMATOR_KEY].item()))
    return dataclasses.replace(clip, **fields)

"""BVH motion capture: a tree of joints and their angles, which forward kinematics make positions.

The libraries that read it are either slow or refuse joints with six channels, as Blender writes.
"""

import dataclasses
import io
import re
import warnings
from pathlib import Path

import numpy as np

from thct_jax.clip import Clip, check_limits
from thct_jax.errors import UserError
from thct_jax.formats.json_files import layout_named
from thct_jax.formats.tables.grid import Column, Grid
from thct_jax.formats.text import decode, read_bytes
from thct_jax.formats.timing import Timing
from thct_jax.skeletons import Skeleton

_MOTION = re.compile(r"(?i)MOTION\s+Frames\s*:\s*([0-9]{1,18})\s+Frame\s+Time\s*:\s*(\S+)")
_STATEMENT = re.compile(
    r"(?i)(ROOT|JOINT)[ \t]+([^{\r\n]*)|(End\s+Site)|(OFFSET|CHANNELS)\s+([^{}\r\n]*)|(\})"
)
_CHANNEL = re.compile("[xyz](position|rotation|scale)")


@dataclasses.dataclass
class _Joint:
    name: str
    parent: int | None
    root: int
    offset: tuple[float, ...] = (0, 0, 0)
    channels: tuple[str, ...] = ()


def read_bvh(path: Path, _entities: int) -> Clip:
    """Each root is an entity. End sites are left out, as they have neither names nor angles."""
    source, text = str(path), decode(read_bytes(path))
    motion = _MOTION.search(text)
    if not motion:
        raise UserError(
            f"{source}: is not a whole BVH file, with a HIERARCHY and then MOTION, Frames and "
            "Frame Time. Export it again."
        )
    with layout_named(source, "BVH"):
        joints = _parse_hierarchy(text[: motion.start()])
        frames, frame_time = int(motion[1]), float(motion[2].replace(",", "."))
        check_limits((frames, 1, len(joints), 3), source)
        values = _parse_motion(text[motion.end() :], frames, joints, source)
        frames, positions = len(values), _positions(joints, values)
    roots = [index for index, joint in enumerate(joints) if joint.parent is None]
    columns = [
        Column(str(joint.root), name, axis)
        for joint, name in zip(joints, _distinct_names(joints, len(roots)), strict=True)
        for axis in "xyz"
    ]
    grid = Grid.arrange(columns, positions.reshape(frames, -1).T, source)
    timing = Timing(np.arange(frames), frames).with_rate(1 / frame_time if frame_time else 0)
    parents = tuple(joint.parent or 0 for joint in joints)
    skeleton = Skeleton("bvh", parents, joint_names=grid.joint_names) if len(roots) == 1 else None
    return grid.clip(timing, source, skeleton=skeleton, entity_names=None)


def _parse_hierarchy(text: str) -> list[_Joint]:
    joints: list[_Joint] = []
    open_joints: list[int | None] = []  # None is an end site.
    for found in _STATEMENT.finditer(text):
        node, name, end_site, setting, values, closing = found.groups()
        if node:
            parent = open_joints[-1] if open_joints else None
            root = len(joints) if parent is None else joints[parent].root
            open_joints.append(len(joints))
            joints.append(_Joint(name.strip(), parent, root))
        elif end_site:
            open_joints.append(None)
        elif closing:
            open_joints.pop()
        elif (index := open_joints[-1]) is not None and setting.upper() == "OFFSET":
            x, y, z = map(float, values.replace(",", ".").split())
            joints[index].offset = (x, y, z)
        elif index is not None:
            joints[index].channels = channels = tuple(values.lower().split()[1:])
            if not all(map(_CHANNEL.fullmatch, channels)):
                raise ValueError(f"a joint has the channels {values.strip()!r}")
    if not joints or open_joints:
        raise ValueError("its hierarchy has no ROOT, or a brace that is not closed")
    return joints


def _parse_motion(text: str, frames: int, joints: list[_Joint], source: str) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # An empty file is reported below.
        values = np.loadtxt(io.StringIO(text.replace(",", "."), newline=None), ndmin=2)
    channels = sum(len(joint.channels) for joint in joints)
    # Some exporters count one frame too many, or write a rest pose that they do not count.
    if not values.size or values.shape[1] != channels or abs(len(values) - frames) > 1:
        raise UserError(
            f"{source}: should have {frames:,} frames of {channels} values, but has "
            f"{len(values):,} of {values.shape[1]}. Copy or export it again."
        )
    return values


def _positions(joints: list[_Joint], values: np.ndarray) -> np.ndarray:
    """[T, joints, 3] in the world. A joint's position channels replace its offset."""
    from scipy.spatial.transform import Rotation

    positions = np.empty((len(values), len(joints), 3))
    path: dict[int, np.ndarray] = {}  # The world rotations from the root to the current joint.
    columns = iter(values.T)
    for index, joint in enumerate(joints):
        offsets = np.tile(np.array(joint.offset, float), (len(values), 1))
        axes, angles = "", []
        for channel, column in zip(joint.channels, columns, strict=False):
            if channel.endswith("position"):
                offsets[:, "xyz".index(channel[0])] = column
            elif channel.endswith("rotation"):
                axes += channel[0].upper()  # In capitals, each turn is about the turned axes.
                angles.append(column)
        rotation = np.eye(3)[None]
        if axes:
            rotation = Rotation.from_euler(axes, np.column_stack(angles), degrees=True).as_matrix()
        if joint.parent is not None:
            path = {above: turn for above, turn in path.items() if above <= joint.parent}
            turned = np.einsum("...ij,...j->...i", path[joint.parent], offsets)
            offsets, rotation = positions[:, joint.parent] + turned, path[joint.parent] @ rotation
        positions[:, index], path[index] = offsets, rotation
    return positions


def _distinct_names(joints: list[_Joint], roots: int) -> list[str]:
    """Several actors' joints match once their prefixes, as in Ana:Hips, are gone."""
    names: dict[tuple[int, str], None] = {}
    for number, joint in enumerate(joints, 1):
        name = joint.name.rpartition(":")[2] if roots > 1 else joint.name
        names[joint.root, f"{name} {number}" if (joint.root, name) in names else name] = None
    return [name for _, name in names]

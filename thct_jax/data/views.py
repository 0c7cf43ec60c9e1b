"""Training clips as another camera, or a mirror, would show them.

This runs on the host, so that data sets with other angles share one compiled step.
"""

import dataclasses

import numpy as np
from scipy.spatial.transform import Rotation

from thct_jax.skeletons import Layout


@dataclasses.dataclass(frozen=True)
class Views:
    layout: Layout
    turn: float  # The largest angle, in radians.
    turn_axis: tuple[float, ...]  # In 2D it is z.
    mirror: float  # The share of clips.
    mirror_axis: int

    def __call__(self, poses: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Changes [N, T, M, V, C] in place, by `draws` [N, 2] from 0 to 1."""
        if self.mirror:
            rows = draws[:, 0] < self.mirror
            poses[rows] = mirrored(poses[rows], self.mirror_axis, self.layout)
        if self.turn:
            axes, channels = self.layout.coordinates, poses.shape[-1]
            axis = np.array(self.turn_axis if axes == 3 else (0, 0, 1))
            turns = self.turn * (2 * draws[:, 1:] - 1) * axis / np.linalg.norm(axis)
            matrices = np.tile(np.eye(channels, dtype=np.float32), (len(poses), 1, 1))
            matrices[:, :axes, :axes] = Rotation.from_rotvec(turns).as_matrix()[:, :axes, :axes]
            poses[:] = (poses.reshape(len(poses), -1, channels) @ matrices).reshape(poses.shape)
        return poses


def mirrored(poses: np.ndarray, axis: int, layout: Layout) -> np.ndarray:
    """[..., V, C] with one axis reversed, and left and right joints exchanged."""
    poses = poses.take(np.array(layout.sides), axis=-2)
    poses[..., axis] *= -1
    return poses

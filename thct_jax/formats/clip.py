"""The clip that every reader returns, and the limits that every reader enforces."""

import dataclasses

import numpy as np

from thct_jax.errors import UserError
from thct_jax.skeletons import Skeleton

MAX_FRAMES = 2_000_000  # Nine hours at 60 frames a second.
MAX_BODIES = 100  # In one frame.
MAX_FILE_BYTES = 4 * 2**30


@dataclasses.dataclass(frozen=True, eq=False)
class Clip:
    """A whole recording. A joint that was not seen is zero in every channel."""

    poses: np.ndarray  # float32 [T, M, V, C]
    source: str  # The file, for messages.
    has_score: bool | None = False  # Is the last channel a confidence? A bare array cannot say.
    skeleton: Skeleton | None = None  # Where the format fixes it.

    def __post_init__(self) -> None:
        if not self.poses.size:
            raise UserError(f"{self.source}: holds no frames. Export the recording again.")
        finite = np.isfinite(self.poses).reshape(len(self.poses), -1).all(axis=1)
        if not finite.all():
            raise UserError(
                f"{self.source}: frame {finite.argmin()} has a coordinate that is not finite. "
                "Write zeros for a joint that was not seen."
            )

"""The clip that every reader returns, and the limits that every reader enforces."""

import dataclasses
import functools
import math
import operator

import numpy as np

from thct_jax.errors import UserError
from thct_jax.skeletons import EstimatorFile, Skeleton

MAX_FRAMES = 2_000_000  # Nine hours at 60 frames a second.
MAX_BODIES = 100  # In one frame.
MAX_JOINTS = 1000
MAX_FILE_BYTES = 4 * 2**30
_FAR = 10_000  # Body sizes from the origin, where float32 rounds by a thousandth of a body.
_SAMPLED_BODIES = 500


@dataclasses.dataclass(frozen=True, eq=False)
class Clip:
    """A whole recording. A joint that was not seen is zero in every channel."""

    poses: np.ndarray  # float32 [T, M, V, C]
    source: str  # The file, for messages.
    has_score: bool | None = False  # Is the last channel a confidence? A bare array cannot say.
    skeleton: Skeleton | None = None  # Where the format fixes it.
    first_frame: int = 0  # The number that the file gives to poses[0].
    # Each of these is None where the file does not say.
    fps: float | None = None  # Of `poses`, so a video's own rate divided by `frame_step`.
    joint_names: tuple[str, ...] | None = None
    entity_names: tuple[str, ...] | None = None
    frame_step: int = 1  # 5 where the file holds every fifth frame.
    stamps: np.ndarray | None = None  # [T], where the file has time stamps for frame numbers.
    open_ended: bool = False  # Could empty frames at either end be missing from the file?
    origin: np.ndarray | None = None  # What was subtracted from coordinates that lay far away.
    estimator: EstimatorFile | None = None  # Where the poses came from a video.

    def __post_init__(self) -> None:
        if not self.poses.size:
            raise UserError(f"{self.source}: holds no frames. Export the recording again.")
        if not np.isfinite([self.poses.min(), self.poses.max()]).all():
            finite = np.isfinite(self.poses).reshape(len(self.poses), -1).all(axis=1)
            raise UserError(
                f"{self.source}: frame {self.frame_number(int(finite.argmin()))} has a coordinate "
                "that is not finite. Write zeros for a joint that was not seen."
            )

    def frame_number(self, index: int) -> int:
        """The number of poses[index]. Frames that have only time stamps count from 0."""
        return self.first_frame + index * self.frame_step

    def frame_index(self, number: float) -> int:
        """The first frame from the file's own number or time stamp on. It may lie outside."""
        if self.stamps is None:
            return math.ceil((number - self.first_frame) / self.frame_step)
        first, last = self.stamps[[0, -1]]
        step = (last - first) / (len(self.stamps) - 1)
        outside = number - np.clip(number, first, last)
        return int(np.searchsorted(self.stamps, number - outside)) + math.ceil(outside / step)

    def cut(self, start: float | None, end: float | None) -> "Clip":
        """The frames from `start` to just before `end`, which are in the file's own numbers."""
        length = len(self.poses)
        low = 0 if start is None else self.frame_index(start)
        high = length if end is None else self.frame_index(end)
        source = f"{self.source}[{start}:{end}]".replace("[None:", "[:").replace(":None]", ":]")
        if low >= high or not (self.open_ended or (low >= 0 and high <= length)):
            numbered = [self.frame_number(0), self.frame_number(length - 1)]
            first, last = numbered if self.stamps is None else self.stamps[[0, -1]]
            raise UserError(
                f"{self.source}: has the frames {first:.15g} to {last:.15g}, but {source} is "
                "asked for. Keep start and end within those, and end one frame later at most."
            )
        check_limits((high - low, *self.poses.shape[1:]), source)
        poses = self.poses[max(low, 0) : max(high, 0)]
        if missing := high - low - len(poses):
            before = min(max(-low, 0), missing)
            poses = np.pad(poses, [(before, missing - before), (0, 0), (0, 0), (0, 0)])
        return dataclasses.replace(
            self, poses=poses, source=source, first_frame=self.frame_number(low), stamps=None
        )


def check_limits(shape: tuple[int, ...], source: str) -> None:
    """Refuses an oversized [T, M, V, C] before memory is taken for it."""
    limits = {"frames": MAX_FRAMES, "entities": MAX_BODIES, "joints": MAX_JOINTS}
    for size, (axis, limit) in zip(shape, limits.items(), strict=False):
        if size > limit:
            raise UserError(
                f"{source}: claims {size:,} {axis}, and the limit is {limit:,}. "
                "Check their numbering, or split the recording."
            )
    if 4 * math.prod(shape) > MAX_FILE_BYTES:
        raise UserError(
            f"{source}: poses of shape {shape} would take more than the limit of "
            f"{MAX_FILE_BYTES // 2**30} GiB. Split the recording."
        )


def zero_unseen(bodies: np.ndarray, has_score: bool | None) -> np.ndarray:
    """A float32 copy of [..., V, C] in which every joint that was not seen is zero."""
    given, bodies = bodies, np.empty(bodies.shape, np.float32)
    channels = np.moveaxis(bodies, -1, 0)  # NumPy is slow over so short a last axis.
    with np.errstate(over="ignore", invalid="ignore"):  # The caller names what is not finite.
        for channel, values in zip(channels, np.moveaxis(given, -1, 0), strict=True):
            channel[...] = values
    bodies[unseen_joints(channels, has_score)] = 0
    return bodies


def unseen_joints(channels: np.ndarray, has_score: bool | None) -> np.ndarray:
    """[C, ..., V] to [..., V]. An export traces this too, so it keeps to the array's namespace."""
    # Where the last channel may be a confidence, it does not show that a joint was seen.
    coordinates = channels if has_score is False else channels[:-1]
    unseen = functools.reduce(operator.and_, map(channels.__array_namespace__().isnan, coordinates))
    if has_score:
        unseen |= channels[-1] <= 0
    if has_score and len(coordinates) == 2:
        unseen |= _in_the_corner(*coordinates)
    return unseen


def _in_the_corner(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Ultralytics puts hidden joints at 0, 0. Centring a body does too, but leaves negatives."""
    at_origin = (x == 0) & (y == 0)
    if at_origin.any() is np.False_:
        return at_origin
    return at_origin & ~((x < 0) | (y < 0)).any(axis=-1, keepdims=True)


def clean_bodies(
    bodies: np.ndarray, has_score: bool | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """`zero_unseen`, and the origin that far-away bodies had to lose to keep their digits."""
    cleaned = zero_unseen(bodies, has_score)
    if np.can_cast(bodies.dtype, np.float32):
        return cleaned, None
    axes = slice(-1 if has_score else None)
    origin = _far_origin(bodies[..., axes], cleaned[..., axes])
    return subtract_origin(bodies, cleaned, origin), origin


def subtract_origin(
    bodies: np.ndarray, cleaned: np.ndarray, origin: np.ndarray | None
) -> np.ndarray:
    """Rewrites the seen joints of `cleaned` from `bodies`, which still have all their digits."""
    if origin is not None:
        seen, axes = cleaned[..., :2].any(axis=-1, keepdims=True), slice(len(origin))
        with np.errstate(over="ignore"):
            cleaned[..., axes] = np.where(seen, bodies[..., axes] - origin, 0)
    return cleaned


def _far_origin(points: np.ndarray, cleaned: np.ndarray) -> np.ndarray | None:
    """A round point near the bodies, so that recordings of one place get the same one."""
    present = np.argwhere((cleaned[..., 0] != 0).any(axis=-1))
    sample = tuple(present[:: len(present) // _SAMPLED_BODIES + 1].T)
    seen = cleaned[sample][..., :2].any(axis=-1, keepdims=True)
    if not len(present) or not np.isfinite(cleaned[sample]).all():
        return None
    points = points[sample].astype(float)
    low = points.min(axis=1, where=seen, initial=np.inf)
    high = points.max(axis=1, where=seen, initial=-np.inf)
    # A body of one joint has no size, so its path stands in.
    size = np.median((high - low)[:, :2].max(axis=1)) or np.ptp(low[:, :2], axis=0).max()
    centre = np.median(low, axis=0)
    far = np.abs(centre) > _FAR * size
    if not size or not far.any():
        return None
    return np.where(far, centre.round(-math.ceil(math.log10(100 * size))), 0)

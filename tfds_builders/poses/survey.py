"""Works out the layout of a user's clips, and names those that do not share it."""

from collections import Counter, defaultdict

import numpy as np

from thct_jax.errors import UserError
from thct_jax.formats.clip import Clip
from thct_jax.skeletons import Layout, Skeleton

CHANNELS = ("xy", "xys", "xyz", "xyzs")  # "s" is a confidence.

_SAMPLED_BODIES = 4000
_BODIES_A_CLIP = 16
_STEADINESS = 12  # How much more the spread of a distance counts than its mean.
_PIXELS = 20  # No unit but pixels and smaller ones spreads x and y wider.
_MAX_SCORE = 1.2  # Heat maps overshoot 1 a little,
_MAX_ALPHAPOSE_SCORE = 6  # and AlphaPose's older models by more.


class Survey:
    """Is shown each clip once, and keeps only what `layout` needs."""

    def __init__(self, clips: int):
        self._stride = max(clips * _BODIES_A_CLIP // _SAMPLED_BODIES, 1)
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._entities_by_label: dict[str, list[int]] = defaultdict(list)
        self._sources_by_channels: dict[str, str] = {}
        self._skeletons: set[Skeleton | None] = set()
        self._samples: list[np.ndarray] = []

    def add(self, clip: Clip, label: str) -> None:
        poses = clip.poses
        if len(self._shapes) % self._stride == 0:
            bodies = poses[poses.any(axis=(2, 3))]
            self._samples.append(bodies[np.linspace(0, len(bodies) - 1, _BODIES_A_CLIP, dtype=int)])
        self._shapes[clip.source] = poses.shape
        self._entities_by_label[label].append(poses.shape[1])
        self._skeletons.add(clip.skeleton)
        if clip.has_score is not None:
            channels = "xyz"[: poses.shape[3] - clip.has_score] + "s" * clip.has_score
            self._sources_by_channels.setdefault(channels, clip.source)

    def layout(self, skeleton: Skeleton | None, channels: str, entities: int | None) -> Layout:
        """What the user stated, checked against the clips, and the rest inferred from them."""
        self._check_shapes()
        bodies = np.concatenate(self._samples)
        channels = self._settle_channels(channels, bodies)
        coordinates = len(channels.removesuffix("s"))
        seen = bodies[..., -1] > 0 if channels.endswith("s") else abs(bodies).sum(axis=2) > 0
        if not skeleton and len(stated := self._skeletons - {None}) == 1:
            skeleton = stated.pop()
        skeleton = skeleton or infer_skeleton(bodies[..., :coordinates], seen)
        if len(skeleton.parents) != bodies.shape[1]:
            source, shape = next(iter(self._shapes.items()))
            raise UserError(
                f"{source}: has shape {shape}, so {shape[2]} joints, but {skeleton.name} has "
                f"{len(skeleton.parents)}. Choose another --skeleton, or leave it out."
            )
        entities = entities or self._usual_entities()
        return Layout((skeleton,) * entities, coordinates, has_score=channels.endswith("s"))

    def _check_shapes(self) -> None:
        usual, count = Counter(shape[2:] for shape in self._shapes.values()).most_common(1)[0]
        for source, shape in self._shapes.items():
            if shape[2:] != usual:
                raise UserError(
                    f"{source}: has shape {shape}, but {count:,} of the {len(self._shapes):,} "
                    f"clips have (frames, entities, {usual[0]}, {usual[1]}). All need the same "
                    "joints and channels: mend or remove it."
                )

    def _settle_channels(self, chosen: str, bodies: np.ndarray) -> str:
        channels = chosen or next(iter(self._sources_by_channels), "") or _guess_channels(bodies)
        found = self._sources_by_channels or {"xyz or xys": next(iter(self._shapes))}
        for stated, source in found.items():
            if channels not in stated.split():
                raise UserError(
                    f"{source}: has the channels {stated}, not {channels}. "
                    "All clips, and --channels if given, must agree."
                )
        return channels

    def _usual_entities(self) -> int:
        """Enough for most clips of every class, so that a rare crowd does not widen all clips."""
        counts = self._entities_by_label.values()
        usual = max(int(np.quantile(count, 0.75, method="higher")) for count in counts)
        return max(usual, min(max(map(max, counts)), 2))


def _guess_channels(bodies: np.ndarray) -> str:
    """Whether the third of three channels is a depth or a confidence, where only one can be."""
    joints = bodies[bodies.any(axis=2)]
    in_pixels = np.ptp(joints[:, :2], axis=0).max() > _PIXELS
    low, high = joints[:, 2].min(), joints[:, 2].max()
    if low < -0.2 or high > (_MAX_ALPHAPOSE_SCORE if in_pixels else _MAX_SCORE):
        return "xyz"
    if in_pixels and high <= _MAX_SCORE and high > 0:
        return "xys"
    raise UserError(
        f"The clips' third channel runs from {low:.3g} to {high:.3g}, so it could be a coordinate "
        "or a confidence. Say which with --channels=xyz or --channels=xys."
    )


def infer_skeleton(points: np.ndarray, seen: np.ndarray) -> Skeleton:
    """The spanning tree over the joints of [N, V, C] whose distances are short and steady."""
    joints = points.shape[1]
    costs = np.empty((joints, joints))
    for joint in range(joints):
        distances = np.linalg.norm(points - points[:, joint, None], axis=2).astype(float)
        together = np.ma.array(distances, mask=~(seen & seen[:, joint, None]))
        costs[joint] = (together.mean(axis=0) + _STEADINESS * together.std(axis=0)).filled(1e30)
    root = int(np.median(costs, axis=1).argmin())
    parents = np.full(joints, root)
    outside = np.arange(joints) != root
    while outside.any():
        reach = costs[parents, np.arange(joints)]
        joined = np.where(outside, reach, np.inf).argmin()
        outside[joined] = False
        parents[outside & (costs[joined] < reach)] = joined
    return Skeleton("inferred", tuple(parents.tolist()))

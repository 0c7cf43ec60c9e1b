"""Works out the layout that some clips share, and names those that do not fit it."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from thct_jax.clip import MAX_BODIES, Clip
from thct_jax.data.joints import seen_joints
from thct_jax.data.layouts import SAMPLED_BODIES, guess_channels, infer_skeleton, parse_channels
from thct_jax.data.matching import (
    check_joints,
    could_be,
    has_joints,
    joint_names_of,
    joint_order,
    with_skeleton,
)
from thct_jax.errors import UserError
from thct_jax.formats.bones import choose_skeleton
from thct_jax.skeletons import Layout, Skeleton, recognise_skeleton
from thct_jax.skeletons.vocabulary import Names, is_numbering, locate

Value = TypeVar("Value")
_BODIES_A_CLIP = 16
SAME_RATE = 0.02  # 29.97 and 30 frames a second are one rate, and 24 and 25 are two.


class AmbiguousChannelsError(UserError):
    """The third channel could be a coordinate or a confidence."""


@dataclasses.dataclass(frozen=True)
class LayoutOptions:
    """What the user says of the clips. Whatever is left out is inferred from them."""

    skeleton: Skeleton | None = None
    channels: str = ""
    entities: int | None = None

    @classmethod
    def parse(
        cls, skeleton: str | None, channels: str | None, entities: int | None
    ) -> "LayoutOptions":
        if entities is not None and not 1 <= entities <= MAX_BODIES:
            raise UserError(f"--entities is {entities}. Choose from 1 to {MAX_BODIES}.")
        chosen = choose_skeleton(skeleton) if skeleton else None
        return cls(chosen, parse_channels(channels), entities)

    def apply(self, clip: Clip) -> Clip:
        """Gives the clip the stated skeleton. A file's own joint names stay, to be matched by."""
        if self.skeleton and not clip.joint_names:
            return with_skeleton(clip, self.skeleton)
        return clip


class Survey:
    """Sees each clip once, and keeps only what `layout` needs."""

    def __init__(self, clips: int):
        self._stride = max(clips * _BODIES_A_CLIP // SAMPLED_BODIES, 1)
        self.outlines: list[Clip] = []  # Each clip with its names and shape, but not its poses.
        self._entities_by_label: dict[str, list[int]] = defaultdict(list)
        self._samples: list[tuple[Clip, np.ndarray]] = []

    def add(self, clip: Clip, label: str = "") -> None:
        """Takes a clip with somebody in it."""
        poses = clip.poses
        outline = dataclasses.replace(clip, poses=np.broadcast_to(np.float32(0), poses.shape))
        if len(self.outlines) % self._stride == 0:
            frames, entities = np.nonzero(poses.any(axis=(2, 3)))
            chosen = np.linspace(0, len(frames) - 1, _BODIES_A_CLIP, dtype=int)
            self._samples.append((outline, poses[frames[chosen], entities[chosen]]))
        self.outlines.append(outline)
        self._entities_by_label[label].append(poses.shape[1])

    def layout(self, stated: LayoutOptions) -> Layout:
        """What the user stated, checked against the clips, and the rest inferred from them."""
        skeleton = self._choose_joints(stated.skeleton)
        self._check_shapes(skeleton, stated.skeleton is not None)
        bodies = np.concatenate(
            [sample[:, joint_order(clip, skeleton) or ...] for clip, sample in self._samples]
        )
        channels = self._settle_channels(stated.channels, bodies)
        coordinates, has_score = len(channels.removesuffix("s")), channels.endswith("s")
        if not skeleton.name:
            seen = bodies[..., -1] > 0 if has_score else seen_joints(bodies)
            bones = infer_skeleton(bodies[..., :coordinates], seen)
            skeleton = dataclasses.replace(bones, joint_names=skeleton.joint_names)
        entities = stated.entities or self._usual_entities()
        names = self._entity_names(entities)
        fps, estimator = self._frame_rate(), _commonest(clip.estimator for clip in self.outlines)
        return Layout((skeleton,) * entities, coordinates, has_score, names, fps, estimator)

    def _choose_joints(self, stated: Skeleton | None) -> Skeleton:
        """The joints of most clips. The skeleton has no name where its bones are still unknown."""
        count = Counter(clip.poses.shape[2] for clip in self.outlines).most_common(1)[0][0]
        by_names = {joint_names_of(clip): clip for clip in self.outlines}
        usual = _commonest(
            joint_names_of(clip) for clip in self.outlines if clip.poses.shape[2] == count
        )
        if stated:
            renamed = usual and not has_joints(usual, stated) and could_be(usual, stated)
            return dataclasses.replace(stated, joint_names=usual) if renamed else stated
        if not usual:
            bones = next(filter(None, (clip.skeleton for clip in self.outlines)), None)
            return bones or Skeleton("", (0,) * count)
        own = by_names[usual].skeleton or recognise_skeleton(usual) or Skeleton("", (0,) * count)
        own = dataclasses.replace(own, joint_names=usual)
        # Of BODY_25 and COCO, all clips have COCO's joints, however few clips are COCO.
        named = list(filter(None, by_names))
        for skeleton in [own, *filter(None, map(recognise_skeleton, named))]:
            if all(has_joints(names, skeleton) for names in named):
                return skeleton
        return own

    def _check_shapes(self, skeleton: Skeleton, is_stated: bool) -> None:
        shapes = []
        for clip in self.outlines:
            if is_stated:
                check_joints(clip, skeleton)
            *_, joints, channels = clip.poses.shape
            shapes.append((len(joint_order(clip, skeleton) or range(joints)), channels))
        usual = len(skeleton.parents), Counter(c for _, c in shapes).most_common(1)[0][0]
        for clip, shape in zip(self.outlines, shapes, strict=True):
            if shape != usual:
                raise UserError(
                    f"{clip.source}: has shape {clip.poses.shape}, but {shapes.count(usual):,} of "
                    f"the {len(shapes):,} clips have (frames, entities, {usual[0]}, {usual[1]}). "
                    "All need the same joints and channels: mend or remove it."
                )

    def _settle_channels(self, chosen: str, bodies: np.ndarray) -> str:
        sources: dict[str, str] = {}
        for clip in self.outlines:
            if clip.has_score is not None:
                letters = "xyz"[: clip.poses.shape[3] - clip.has_score] + "s" * clip.has_score
                sources.setdefault(letters, clip.source)
        channels = chosen or next(iter(sources), "") or guess_channels(bodies)
        if not channels:
            third = bodies[bodies.any(axis=2)][:, 2]
            raise AmbiguousChannelsError(
                f"The clips' third channel runs from {third.min():.3g} to {third.max():.3g}, so it "
                "could be a coordinate or a confidence. Say which with --channels=xyz or "
                "--channels=xys."
            )
        for stated, source in (sources or {"xyz or xys": self.outlines[0].source}).items():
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

    def _entity_names(self, entities: int) -> Names | None:
        """Names that hold from file to file, as roles do and individuals' names do not."""
        found = [clip.entity_names for clip in self.outlines if clip.entity_names]
        usual = _commonest(names for names in found if len(names) == entities)
        if not usual:
            return None
        shared = [
            sum(index is not None for index in locate(usual, names)) / min(len(names), entities)
            for names in found
        ]
        # One role may be enough: the same resident, say, meets another intruder in each file.
        lasting = all(shared) and (min(shared) == 1 or not is_numbering(usual))
        return usual if lasting else None

    def _frame_rate(self) -> float | None:
        rates = sorted(clip.fps for clip in self.outlines if clip.fps)
        agree = rates and rates[-1] <= rates[0] * (1 + SAME_RATE)
        return float(rates[len(rates) // 2]) if agree else None


def _commonest(values: Iterable[Value | None]) -> Value | None:
    return next((found for found, _ in Counter(filter(None, values)).most_common(1)), None)

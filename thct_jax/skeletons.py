"""Joint layouts: which joints an entity has, and what a clip's channels mean."""

import dataclasses
from typing import Any

from thct_jax.errors import UserError

Pairs = tuple[tuple[int, int], ...]


@dataclasses.dataclass(frozen=True)
class Skeleton:
    """The joints of one entity."""

    name: str
    parents: tuple[int, ...]  # A root is its own parent.
    mirror_pairs: Pairs = ()  # Left and right joints.
    extra_edges: Pairs = ()  # Drawn, but not bones.

    @property
    def edges(self) -> Pairs:
        bones = tuple((joint, up) for joint, up in enumerate(self.parents) if joint != up)
        return bones + self.extra_edges


@dataclasses.dataclass(frozen=True)
class Layout:
    """What the M, V and C axes of a data set's clips hold."""

    skeletons: tuple[Skeleton, ...]  # One for each entity.
    coordinates: int = 3
    has_score: bool = False  # A confidence follows the coordinates.

    @property
    def shape(self) -> tuple[int, int, int]:
        """(M, V, C)."""
        joints = len(self.skeletons[0].parents)
        return len(self.skeletons), joints, self.coordinates + self.has_score

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Layout":
        skeletons = tuple(
            Skeleton(
                name=skeleton["name"],
                parents=tuple(skeleton["parents"]),
                mirror_pairs=tuple((a, b) for a, b in skeleton["mirror_pairs"]),
                extra_edges=tuple((a, b) for a, b in skeleton["extra_edges"]),
            )
            for skeleton in stored["skeletons"]
        )
        return cls(skeletons, stored["coordinates"], stored["has_score"])


def _skeleton(name: str, parents: str, mirror_pairs: str = "", extra_edges: str = "") -> Skeleton:
    def pairs(text: str) -> Pairs:
        return tuple((int(a), int(b)) for a, b in (pair.split("-") for pair in text.split()))

    return Skeleton(name, tuple(map(int, parents.split())), pairs(mirror_pairs), pairs(extra_edges))


NTU = _skeleton(
    "ntu",
    parents="1 20 20 2 20 4 5 6 20 8 9 10 0 12 13 14 0 16 17 18 20 22 7 24 11",
    mirror_pairs="4-8 5-9 6-10 7-11 12-16 13-17 14-18 15-19 21-23 22-24",
)
SBU = _skeleton(
    "sbu",
    parents="1 1 1 1 3 4 1 6 7 2 9 10 2 12 13",
    mirror_pairs="3-6 4-7 5-8 9-12 10-13 11-14",
)
H2O_HAND = _skeleton("h2o_hand", parents="0 0 1 2 3 0 5 6 7 0 9 10 11 0 13 14 15 0 17 18 19")
# A box has no bones of its own, so its points hang from its centre.
H2O_OBJECT = _skeleton(
    "h2o_object",
    parents="0 " * 21,
    extra_edges="1-2 5-6 7-8 3-4 1-5 2-6 3-7 4-8 1-4 2-3 6-7 5-8",
)
ASSEMBLY101_HAND = _skeleton(
    "assembly101_hand",
    parents="7 10 13 16 19 5 5 6 5 8 9 5 11 12 5 14 15 5 17 18 5",
    extra_edges="6-8 8-11 11-14 14-17",
)
COCO_17 = _skeleton(
    "coco17",
    parents="0 0 0 1 2 0 0 5 6 7 8 5 6 11 12 13 14",
    mirror_pairs="1-2 3-4 5-6 7-8 9-10 11-12 13-14 15-16",
    extra_edges="5-6 11-12",
)
HALPE_26 = _skeleton(
    "halpe26",
    parents="18 0 0 1 2 18 18 5 6 7 8 19 19 11 12 13 14 18 19 19 15 16 20 21 15 16",
    mirror_pairs="1-2 3-4 5-6 7-8 9-10 11-12 13-14 15-16 20-21 22-23 24-25",
)
# OpenPose's two body models.
COCO_18 = _skeleton(
    "coco18",
    parents="1 1 1 2 3 1 5 6 1 8 9 1 11 12 0 0 14 15",
    mirror_pairs="5-2 6-3 7-4 11-8 12-9 13-10 15-14 17-16",
)
BODY_25 = _skeleton(
    "body25",
    parents="1 1 1 2 3 1 5 6 1 8 9 10 8 12 13 0 0 15 16 14 19 14 11 22 11",
    mirror_pairs="5-2 6-3 7-4 12-9 13-10 14-11 16-15 18-17 19-22 20-23 21-24",
)


def find_skeleton(name: str) -> Skeleton:
    """A known skeleton, by its name in any letter case and with any punctuation."""
    known = (NTU, SBU, COCO_17, COCO_18, BODY_25, HALPE_26, H2O_HAND, ASSEMBLY101_HAND)
    for skeleton in known:
        if skeleton.name.replace("_", "") == "".join(filter(str.isalnum, name.lower())):
            return skeleton
    raise UserError(
        f"There is no skeleton called {name!r}. Choose one of "
        f"{', '.join(skeleton.name for skeleton in known)}, or leave it out to have one inferred."
    )

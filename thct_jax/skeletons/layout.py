"""What the axes of a data set's clips mean. Prepared data and runs both store it."""

import dataclasses
from typing import Any

from thct_jax.skeletons.known import STORED_WITHOUT_NAMES
from thct_jax.skeletons.skeleton import Skeleton
from thct_jax.skeletons.vocabulary import Names, name_key


@dataclasses.dataclass(frozen=True)
class EstimatorFile:
    """The weights that turned videos into poses, which are known by their content."""

    sha256: str
    path: str = dataclasses.field(default="", compare=False)  # Empty for the default weights.

    def __str__(self) -> str:
        return f"{self.path or 'RTMO-s'} (SHA-256 {self.sha256[:12]})"

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "EstimatorFile":
        return cls(str(stored["sha256"]), str(stored["path"]))


@dataclasses.dataclass(frozen=True)
class Layout:
    skeletons: tuple[Skeleton, ...]  # One for each entity.
    coordinates: int = 3
    has_score: bool = False  # A confidence follows the coordinates.
    # Each of these is None where the files do not say, or do not agree.
    entity_names: Names | None = None
    fps: float | None = None
    estimator: EstimatorFile | None = None  # Where the poses came from videos.

    @property
    def shape(self) -> tuple[int, int, int]:
        """(M, V, C)."""
        joints = len(self.skeletons[0].parents)
        return len(self.skeletons), joints, self.coordinates + self.has_score

    @property
    def joint_names(self) -> Names | None:
        """Those of the first entity."""
        return self.skeletons[0].joint_names

    @property
    def parents(self) -> tuple[tuple[int, ...], ...]:
        """[M][V]."""
        return tuple(skeleton.parents for skeleton in self.skeletons)

    @property
    def sides(self) -> tuple[int, ...] | None:
        """Each joint's counterpart in a mirror, where all entities have the same left and right."""
        keys = [name_key(name) for name in self.joint_names or ()]
        pairs = self.skeletons[0].mirror_pairs or [
            (left, keys.index(right))
            for left, key in enumerate(keys)
            if key.startswith("left ") and (right := key.replace("left", "right", 1)) in keys
        ]
        if not pairs or len(set(self.skeletons)) > 1:
            return None
        other = dict(pairs) | {right: left for left, right in pairs}
        return tuple(other.get(joint, joint) for joint in range(self.shape[1]))

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Layout":
        """Also reads format 1, which has neither names nor a frame rate."""
        estimator = stored.get("estimator")
        return cls(
            skeletons=tuple(map(_skeleton_from_json, stored["skeletons"])),
            coordinates=stored["coordinates"],
            has_score=stored["has_score"],
            entity_names=tuple(stored.get("entity_names") or ()) or None,
            fps=stored.get("fps"),
            estimator=EstimatorFile.from_json(estimator) if estimator else None,
        )


def _skeleton_from_json(stored: dict[str, Any]) -> Skeleton:
    if "joint_names" not in stored and stored["name"] in STORED_WITHOUT_NAMES:
        return STORED_WITHOUT_NAMES[stored["name"]]
    return Skeleton(
        name=stored["name"],
        parents=tuple(stored["parents"]),
        mirror_pairs=tuple((a, b) for a, b in stored["mirror_pairs"]),
        extra_edges=tuple((a, b) for a, b in stored["extra_edges"]),
        joint_names=tuple(stored.get("joint_names") or ()) or None,
    )

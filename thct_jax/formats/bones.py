"""A user's own skeleton: a table with the columns joint and parent."""

from pathlib import Path

from thct_jax.clip import MAX_JOINTS
from thct_jax.errors import UserError
from thct_jax.formats.text import read_bytes, read_table
from thct_jax.skeletons import Skeleton, find_skeleton
from thct_jax.skeletons.vocabulary import locate

_NO_PARENT = ("", "-1", "none")


def choose_skeleton(name_or_file: str) -> Skeleton:
    """The skeleton that --skeleton names, which is a known one or a file of bones."""
    path = Path(name_or_file)
    is_file = path.suffix.lower() in (".csv", ".tsv", ".txt") or len(path.parts) > 1
    return read_bones(path) if is_file else find_skeleton(name_or_file)


def read_bones(path: Path) -> Skeleton:
    """One row for each joint. Named joints are in the order of their rows."""
    rows = list(read_table(read_bytes(path), str(path), ("joint", "parent")))
    if not 0 < len(rows) <= MAX_JOINTS:
        raise UserError(f"{path}: lists {len(rows):,} joints. List from 1 to {MAX_JOINTS:,}.")
    if numbered := all(row["joint"].isdecimal() for row in rows):
        rows.sort(key=lambda row: row.integer("joint"))
    names = tuple(row["joint"] for row in rows)
    parents = []
    for joint, row in enumerate(rows):
        if not row["joint"] or names.index(row["joint"]) != joint:
            raise UserError(f"{row.where}: the joint is empty or repeated. List each joint once.")
        (parent,) = locate([row["parent"]], names)
        if parent is None and row["parent"].lower() not in _NO_PARENT:
            raise UserError(
                f"{row.where}: the parent {row['parent']!r} has no row of its own. Add one, with "
                "an empty parent if it is the root."
            )
        parents.append(joint if parent is None else parent)
    for joint, row in enumerate(rows):
        for _ in parents:
            joint = parents[joint]
        if parents[joint] != joint:
            raise UserError(
                f"{row.where}: its parents go round in a circle. Leave one joint's parent empty."
            )
    return Skeleton("custom", tuple(parents), joint_names=None if numbered else names)

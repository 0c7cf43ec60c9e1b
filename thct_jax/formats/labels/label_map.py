"""The text file in which MMAction2, PYSKL and ST-GCN keep the names of numbered classes."""

import dataclasses
import re
from collections import Counter
from pathlib import Path

from thct_jax.errors import UserError
from thct_jax.formats.labels.example import Example
from thct_jax.formats.labels.spelling import tidy
from thct_jax.formats.text import decode, read_bytes

_FILE_NAME = re.compile(r"(?i)(?!\.).*label[ _-]?(?:map|name).*\.txt")
_NUMBERED = re.compile(r"([0-9]{1,9})[.:,;\s]+(\S.*)")


def label_map_beside(listing: Path, examples: list[Example]) -> Path | None:
    """The one label map in the listing's folder that has just the examples' classes."""
    labels = {example.label for example in examples}
    maps = [path for path in listing.parent.iterdir() if _FILE_NAME.fullmatch(path.name)]
    if not all(map(str.isdecimal, labels)):
        return None
    fitting = [path for path in maps if max(read_label_map(path)) == max(map(int, labels))]
    return fitting[0] if len(fitting) == 1 else None


def name_classes(examples: list[Example], path: Path) -> list[Example]:
    names = read_label_map(path)
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise UserError(f"{path}: has two classes called {repeated[0]!r}. Rename one.")
    for example in examples:
        if not example.label.isdecimal() or int(example.label) not in names:
            raise UserError(
                f"{path}: names the classes {min(names)} to {max(names)}, but {example.id} has "
                f"the label {example.label!r}. Give the label map of these clips."
            )
    return [dataclasses.replace(example, label=names[int(example.label)]) for example in examples]


def read_label_map(path: Path) -> dict[int, str]:
    """Reads one name a line, starting with class 0, or a number and a name on each line."""
    lines = list(filter(None, map(tidy, decode(read_bytes(path)).splitlines())))
    if not lines:
        raise UserError(f"{path}: is empty. Write the name of one class on each line.")
    numbered = {int(found[1]): found[2] for found in map(_NUMBERED.fullmatch, lines) if found}
    return numbered if len(numbered) == len(lines) else dict(enumerate(lines))

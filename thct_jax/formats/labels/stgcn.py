"""The arrays of ST-GCN and its descendants: SPLIT_data.npy beside SPLIT_label.pkl."""

import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

from thct_jax.clip import Clip, check_limits, zero_unseen
from thct_jax.errors import UserError
from thct_jax.formats.labels.example import Example
from thct_jax.formats.pickles import load_pickle
from thct_jax.formats.text import damage_named, read_bytes

_LABELS = re.compile(r"(?i)(.*)labels?\.(?:pkl|pickle)")
_DATA = re.compile(r"(?i)(.*)data(?!.*(?:bone|motion)).*\.npy")  # Bones and motion are derived.


def label_file_of(path: Path) -> Path | None:
    """The pickle of labels, if `path` is one half of a pair."""
    if not (half := _LABELS.fullmatch(path.name) or _DATA.fullmatch(path.name)):
        return None
    labels, data = (_beside(path, pattern, half[1]) for pattern in (_LABELS, _DATA))
    return labels[0] if labels and data else None


def list_arrays(label_file: Path) -> tuple[list[Example], Path]:
    """The clips, and the file that holds their poses."""
    prefix = _LABELS.sub(r"\1", label_file.name)
    path = min(_beside(label_file, _DATA, prefix), key=lambda data: len(data.name))
    stored = load_pickle(read_bytes(label_file), str(label_file))
    with damage_named(str(label_file), "a pickle of (names, labels)"):
        names, labels = stored
        named = [(_text(name), str(int(label))) for name, label in zip(names, labels, strict=True)]
    with damage_named(str(path), "an .npy file"):
        data = np.load(path, mmap_mode="r", allow_pickle=False)  # Often larger than memory.
    fits = data.ndim == 5 and len(data) == len(named) and data.shape[1] in (2, 3, 4)
    if not fits or data.dtype.kind not in "fiu":
        raise UserError(
            f"{path}: holds {data.dtype} of shape {data.shape}, but must be [N, C, T, V, M]: the "
            f"{len(named):,} clips of {label_file.name}, 2 to 4 channels, frames, joints, people."
        )
    clips = data.transpose(0, 2, 4, 3, 1)
    check_limits(clips.shape[1:], str(path))
    examples = []
    for row, (name, label) in enumerate(named):
        source = f"{path}, clip {name}"
        read = functools.partial(_read_row, clips[row], source)
        examples.append(Example(name, label, source, read, splits={}))
    return examples, path


def _beside(path: Path, pattern: re.Pattern[str], prefix: str) -> list[Path]:
    matches = ((file, pattern.fullmatch(file.name)) for file in sorted(path.parent.iterdir()))
    return [file for file, match in matches if match and match[1] == prefix]


def _text(name: Any) -> str:
    return name.decode(errors="backslashreplace") if isinstance(name, bytes) else str(name)


def _read_row(padded: np.ndarray, source: str) -> Clip:
    has_score = {2: False, 3: None, 4: True}[padded.shape[-1]]
    poses = zero_unseen(np.asarray(padded), has_score)
    length = np.flatnonzero(poses.any(axis=(1, 2, 3))).max(initial=0) + 1
    return Clip(poses[:length], source, has_score)

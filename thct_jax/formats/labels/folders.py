"""Labelled clips in CLASS/clip or {train,val,test}/CLASS/clip folders."""

import functools
from collections.abc import Mapping
from pathlib import Path

from thct_jax.errors import UserError
from thct_jax.formats.labels.example import DEFAULT_PROTOCOL, SPLIT_NAMES, Example
from thct_jax.formats.labels.manifest import is_manifest
from thct_jax.formats.labels.spelling import as_unicode, tidy
from thct_jax.formats.reading import Reader
from thct_jax.formats.recordings import find_recordings
from thct_jax.progress import say


def find_clips(folder: Path) -> tuple[list[Path], dict[Path, str]]:
    """The recordings at any depth, and every other file with the reason for leaving it out."""
    found = find_recordings(folder)
    manifests = dict.fromkeys(filter(is_manifest, found.recordings), "is a list of clips")
    return [path for path in found.recordings if path not in manifests], found.left_out | manifests


def report_left_out(reasons: Mapping[Path, str]) -> None:
    if reasons:
        lines = (f"Left out {path}: it {reason}." for path, reason in sorted(reasons.items()))
        say(as_unicode("\n".join(lines)))


def list_folders(root: Path, clips: list[Path], read: Reader) -> list[Example]:
    """Labels `clips`, which lie in folders below `root`, by those folders."""
    places = {path: path.relative_to(root).parts for path in clips}
    splits = {path: SPLIT_NAMES.get(tidy(parts[0]).lower()) for path, parts in places.items()}
    # A folder called "training" that holds clips, and no class folders, is itself a class.
    has_splits = any(splits[path] and len(parts) > 2 for path, parts in places.items())
    if not has_splits and all(splits.values()):
        raise UserError(f"{clips[0].parent}: has no class folders. Put each clip in SPLIT/CLASS.")
    examples = []
    for path, parts in places.items():
        split = splits[path] if has_splits else None
        if len(parts) == 1 + bool(split) and path.is_dir():
            raise UserError(
                f"{path}: holds one video's frames where a class's clips belong. "
                "Give each clip a folder of its own, as CLASS/clip/*.json."
            )
        if has_splits and not (split and len(parts) > 2):
            raise UserError(
                f"{path}: is outside the SPLIT/CLASS folders that {root} otherwise has. "
                "Move it into one, such as train/CLASS."
            )
        examples.append(
            Example(
                id="/".join(parts),
                label=parts[1] if split else parts[0],
                recording=str(path.resolve()),
                read=functools.partial(read, path),
                splits={DEFAULT_PROTOCOL: split} if split else {},
            )
        )
    return examples

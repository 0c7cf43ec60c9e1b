"""Putting newly prepared data in the place of the old, when it is the same data set."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from thct_jax.data import records
from thct_jax.data.dataset import DIGEST_DIGITS, digest_of
from thct_jax.errors import UserError
from thct_jax.files import check_lock_file

_OUR_FILES = re.compile(
    rf"(index|dataset_info|features)\.json|\w+-{records.TFDS_SPLIT}\.array_record-\d+-of-\d+"
)


@contextlib.contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yields a folder to fill, which takes the place of `folder` once it is whole."""
    staging, replaced = folder.with_name(".incomplete"), folder.with_name(records.REPLACED)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        check_lock_file(folder.with_name(".lock"), "choose another --name")
        with filelock.FileLock(folder.with_name(".lock"), blocking=False):
            # A killed process may have left either.
            if replaced.exists() and not folder.exists():
                replaced.rename(folder)
            _remove_replaced(replaced, into=folder)
            _remove_unfinished(staging)

            staging.mkdir(exist_ok=True)
            try:
                yield staging
                for path in filter(Path.is_file, staging.iterdir()):
                    with path.open("rb") as file:
                        os.fsync(file.fileno())
                if folder.exists():
                    folder.rename(replaced)
                staging.rename(folder)
                _remove_replaced(replaced, into=folder)
            finally:
                _remove_unfinished(staging)
    except filelock.Timeout:
        raise UserError(f"Another process is preparing {folder}. Wait for it to end.") from None
    except OSError as error:
        raise UserError(
            f"Could not prepare {folder}: {error}. Check the free space and the permissions, "
            "or choose another --data_dir. Earlier data is kept."
        ) from error


def source_digests(raw: Sequence[Path]) -> list[str]:
    """Where data came from, without giving the paths away to whoever gets a copy."""
    digests = (hashlib.sha256(os.fsencode(path.resolve())).hexdigest() for path in raw)
    return [digest[:DIGEST_DIGITS] for digest in digests]


def name_for(raw: Sequence[Path], options: object = "") -> str:
    """A name for data that the user gave none: the same for the same paths and options only."""
    first = raw[0].resolve()
    words = re.findall(r"[A-Za-z0-9]+", first.name if first.is_dir() else first.stem)
    readable = re.sub(r"^[0-9_]+", "", "_".join(words))[:40] or "data"
    digest = hashlib.sha256(ascii([source_digests(raw), options]).encode()).hexdigest()
    return f"{readable}_{digest[:8]}"


def check_same_source(folder: Path, index: dict[str, Any]) -> None:
    """Refuses unless what `folder` holds came from the same place, or is mostly the same clips."""
    if not folder.exists():
        return
    old = records.read_index(folder)
    if not {*old.get("sources", ())}.isdisjoint(index["sources"]):
        return
    count, kept = len(old["ids"]), _count_kept(folder, old, index)
    if 2 * kept < count:
        raise UserError(
            f"{folder} holds data from other files: only {kept:,} of its {count:,} clips are among "
            "these. Choose another --name, or delete that folder to replace it."
        )


def _count_kept(folder: Path, old: dict[str, Any], new: dict[str, Any]) -> int:
    digests = set(new["digests"])
    if "digests" in old:
        return sum(digest in digests for digest in old["digests"])
    # Format 1 names no source. A clip that is read otherwise today still has its id and length,
    # which mean something unless all clips are cut to one length.
    outlines = set(zip(new["ids"], new["lengths"], strict=True))
    lengths_differ = len(set(old["lengths"])) > 1
    stored = records.open_records(folder)
    with records.reporting_damage(folder):
        return sum(
            (lengths_differ and outline in outlines) or digest_of(stored[row]["poses"]) in digests
            for row, outline in enumerate(zip(old["ids"], old["lengths"], strict=True))
        )


def _remove_replaced(old: Path, into: Path) -> None:
    """Removes replaced data. Whatever a user kept beside it moves `into` the new."""
    if old.exists():
        for path in list(old.iterdir()):
            if _OUR_FILES.fullmatch(path.name):
                path.unlink()
            else:
                path.rename(into / path.name)
        old.rmdir()


def _remove_unfinished(staging: Path) -> None:
    """Removes unfinished data, where a shard still has a bare number for a name."""
    for path in list(staging.glob("*")):
        if path.name.isdecimal() or _OUR_FILES.fullmatch(path.name):
            path.unlink()
    with contextlib.suppress(OSError):  # It is gone, or holds something else.
        staging.rmdir()

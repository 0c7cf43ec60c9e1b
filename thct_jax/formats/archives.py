"""Finds raw files in folders and archives, without extracting anything."""

import dataclasses
import functools
import gzip
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from thct_jax.errors import UserError
from thct_jax.formats.text import check_size, damage_named, read_bytes

_CLUTTER = re.compile(r"(^|/)(__MACOSX|\.[^./][^/]*)(/|$)")


@dataclasses.dataclass(frozen=True, slots=True)
class RawFile:
    """A file on disk or inside an archive."""

    source: str  # Its path, with an archive written like a folder.
    key: tuple[str, ...]  # What the pattern that found it captured.
    size: int
    read: Callable[[], bytes]


def walk(raw: Iterable[Path], pattern: str, tar: bool = False) -> Iterator[RawFile]:
    """Yields the files whose path ends in `pattern`, in any letter case.

    Zip archives count as folders. So do .tar.gz archives with `tar`; as those can only be read
    from start to end, their files arrive with the content in memory.
    """
    wanted = re.compile(f"/{pattern}$", re.IGNORECASE)
    for root in raw:
        for path in _files(root.absolute(), set()):
            if path.lower().endswith(".zip"):
                yield from _walk_zip(path, wanted)
            elif tar and path.lower().endswith((".tar.gz", ".tgz")):
                yield from _walk_tar(path, wanted)
            elif found := wanted.search(path):
                size = Path(path).stat().st_size
                yield RawFile(path, found.groups(), size, functools.partial(_read_file, path))


def by_key(files: Iterable[RawFile]) -> dict[tuple[str, ...], RawFile]:
    """Sorts files by key. Copies, as of an archive extracted beside itself, must be equal."""
    unique: dict[tuple[str, ...], RawFile] = {}
    for file in files:
        key = tuple(part.lower() for part in file.key)
        if key in unique:
            file = dataclasses.replace(file, read=functools.partial(_read_equal, unique[key], file))
        unique[key] = file
    return dict(sorted(unique.items()))


def _files(path: Path, seen: set[Path]) -> Iterator[str]:
    if not path.is_dir():
        yield str(path)
    elif path.resolve() not in seen:  # Links are followed, and may form a loop.
        seen.add(path.resolve())
        entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(path))
        for name, is_folder in entries:
            if not _CLUTTER.search(name):
                yield from _files(path / name, seen) if is_folder else [f"{path}/{name}"]


def _walk_zip(path: str, wanted: re.Pattern[str]) -> Iterator[RawFile]:
    with damage_named(path, "a whole zip archive"), Path(path).open("rb") as file:
        archive = zipfile.ZipFile(file)
    for member in archive.infolist():
        source = f"{path}/{member.filename}"
        if (found := wanted.search(source)) and not _CLUTTER.search(member.filename):
            read = functools.partial(_read_member, path, archive, member)
            yield RawFile(source, found.groups(), member.file_size, read)


def _walk_tar(path: str, wanted: re.Pattern[str]) -> Iterator[RawFile]:
    with damage_named(path, "a whole .tar.gz archive"), gzip.open(path) as stream:
        archive = tarfile.TarFile(fileobj=stream)
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # There may be millions.
            source = f"{path}/{member.name.removeprefix('./')}"
            found = wanted.search(source)
            if found and member.isfile() and not _CLUTTER.search(member.name):
                check_size(member.size, source)
                content = stream.read(member.size)
                yield RawFile(
                    source, found.groups(), member.size, functools.partial(bytes, content)
                )
        while stream.read(2**20):  # The checksum comes last.
            pass


def _read_file(path: str) -> bytes:
    return read_bytes(Path(path))


def _read_member(path: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    source = f"{path}/{member.filename}"
    check_size(member.file_size, source)
    # Forked workers share the archive's directory, but must not share a position in its file.
    with damage_named(source, "in a whole zip archive"), Path(path).open("rb") as archive.fp:
        return archive.read(member)


def _read_equal(first: RawFile, second: RawFile) -> bytes:
    content = first.read()
    if content != second.read():
        raise UserError(
            f"{first.source} and {second.source} are different versions of one file. "
            "Name only the folders or archives that you mean."
        )
    return content

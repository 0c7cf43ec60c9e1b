"""Lines and tables of text, as people and spreadsheets save them.

Everything works on bytes and the name of their source, so members of archives can be read too.
"""

import collections
import contextlib
import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from thct_jax.clip import MAX_FILE_BYTES
from thct_jax.errors import UserError
from thct_jax.progress import say

_SEPARATORS = ",;\t| "
_MAX_TITLE_LINES = 100
_TOP_BYTES = 2**16
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # Tried in turn, after a byte order mark's.
_INTEGER = re.compile(r"([+-]?[0-9]{1,18})(?:[.,]0{0,2})?")  # "1.000" may mean a thousand.
_EXPONENT = re.compile(r"[+-]?[0-9](?:\.[0-9]*)?[eE]\+?0?[0-9]")  # As numpy.savetxt writes them.


class NoHeaderError(UserError):
    """No line near the top of a file names the columns that were asked for."""


def check_size(size: int, source: str) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(
            f"{source}: holds {size / 2**30:.1f} GiB, and the limit is "
            f"{MAX_FILE_BYTES // 2**30} GiB. Split it into smaller files."
        )


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path.stat().st_size, str(path))
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error


def read_top(path: Path) -> bytes:
    """The beginning of a text file as UTF-8, which is enough to tell its kind."""
    with path.open("rb") as file:
        return to_utf8(file.read(_TOP_BYTES))


def decode(data: bytes) -> str:
    """Text from UTF-8, or from the UTF-16 and Windows-1252 that Excel saves."""
    return _decoded(data).unicode_markup or ""


def to_utf8(data: bytes) -> bytes:
    """The same text without a byte order mark. A large file is seldom copied."""
    text = _decoded(data)
    return text.markup if text.original_encoding == "utf-8" else text.unicode_markup.encode()


def _decoded(data: bytes) -> Any:
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=_ENCODINGS)


def check_signature(start: bytes, signatures: Sequence[bytes], source: str, kind: str) -> None:
    """Tells a file of another kind from a damaged one, by its first bytes."""
    if not any(start.startswith(known) or known.startswith(start) for known in signatures):
        raise UserError(
            f"{source}: is not {kind}, as it begins with {start[:16]!r}. "
            "Give it the suffix of its own format, or save it again in this one."
        )


@contextlib.contextmanager
def damage_named(source: str, kind: str) -> Iterator[None]:
    """Turns whatever a library's parser raises on a damaged file into a message for the user."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"{source}: is damaged, or is not {kind} ({str(error)[:120] or repr(error)}). "
            "Copy or save it again."
        ) from error


def stream_lines(utf8: bytes) -> Iterator[str]:
    """Every line, ending in "\\n" whatever the file's line ends are."""
    return io.TextIOWrapper(io.BytesIO(utf8), encoding="utf-8")


@dataclasses.dataclass(frozen=True)
class Row:
    where: str  # "FILE, line N", to open a message with.
    cells: dict[str, str]  # Stripped, by column name.

    def __getitem__(self, column: str) -> str:
        """The cell; empty if the table has no such column."""
        return self.cells.get(column, "")

    def integer(self, column: str) -> int:
        if match := _INTEGER.fullmatch(self[column]):
            return int(match[1])
        if _EXPONENT.fullmatch(cell := self[column].replace(",", ".")) and float(cell).is_integer():
            return int(float(cell))
        raise UserError(
            f"{self.where}: {column} is {self[column][:40]!r}. Write a whole number, digits only."
        )


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows below a header. Iterating gives those that are not empty."""

    data: bytes  # The whole file, as UTF-8.
    source: str
    columns: list[str]  # As `column_name` spells them.
    separator: str
    header_line: int
    short_rows: int = 0  # A row may also end after this many fields, or fewer.

    def __iter__(self) -> Iterator[Row]:
        lines = itertools.islice(stream_lines(self.data), self.header_line, None)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        named = self.width
        try:
            for fields in reader:
                cells = [field.strip() for field in fields]
                where = f"{self.source}, line {self.header_line + reader.line_num}"
                if not any(cells):
                    continue
                if self.short_rows < len(cells) < named or any(cells[len(self.columns) :]):
                    raise UserError(
                        f"{where}: has {len(cells)} fields, and the header has {named}. "
                        f"Complete the row, and quote any value that holds {self.separator!r}."
                    )
                yield Row(where, dict(zip(self.columns, cells, strict=False)))
        except csv.Error as error:
            line = self.header_line + reader.line_num
            raise UserError(f"{self.source}, line {line}: {error}. Mend the row.") from error

    @property
    def width(self) -> int:
        """The count of columns up to the last that has a name."""
        return max(index for index, name in enumerate(self.columns) if name) + 1

    @property
    def ends_with_a_line_break(self) -> bool:
        return self.data[-4096:].rstrip(b" \t").endswith((b"\n", b"\r"))

    def warn_of_an_open_end(self) -> None:
        """A file that was cut inside its last number shows no other sign of it."""
        if not self.ends_with_a_line_break:
            say(f"{self.source}: does not end with a line break. Check that it was not cut short.")


@dataclasses.dataclass(frozen=True)
class Header:
    """A line near the top of a file, split at one of the separators that it might use."""

    line: int
    separator: str
    titles: list[str]  # Stripped, but otherwise as written.

    @property
    def columns(self) -> list[str]:
        return [column_name(title) for title in self.titles]

    def table(self, utf8: bytes, source: str, aliases: Mapping[str, str] | None = None) -> Table:
        columns = _renamed(self.columns, aliases or {})
        counts = collections.Counter(filter(None, columns))
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise UserError(
                f"{source}, line {self.line}: two columns are called {repeated[0]!r}. Rename one."
            )
        return Table(utf8, source, columns, self.separator, self.line)


def column_name(title: str) -> str:
    """In lower case, with "_" for spaces."""
    return "_".join(title.lower().split())


def possible_headers(utf8: bytes) -> Iterator[Header]:
    """Each way to read each of the first lines, since a title may come before the header."""
    for number, line in enumerate(itertools.islice(stream_lines(utf8), _MAX_TITLE_LINES), 1):
        line = line[: csv.field_size_limit()].removeprefix("#")
        for separator in _SEPARATORS:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            yield Header(number, separator, [field.strip() for field in fields])


def read_table(
    data: bytes, source: str, required: Sequence[str], aliases: Mapping[str, str] | None = None
) -> Table:
    """The table below the first line that names all `required` columns.

    `aliases` maps other titles to the columns that they stand for, the preferred ones first.
    """
    utf8 = to_utf8(data)
    nearest: list[str] = []
    for header in possible_headers(utf8):
        columns = _renamed(header.columns, aliases or {})
        found = [name for name in required if name in columns]
        if len(found) == len(required):
            return header.table(utf8, source, aliases)
        nearest = max(nearest, found, key=len)
    missing = ", ".join(name for name in required if name not in nearest)
    raise NoHeaderError(
        f"{source}: has no column called {missing}. Its header must name {', '.join(required)}."
    )


def _renamed(columns: list[str], aliases: Mapping[str, str]) -> list[str]:
    for alias, name in aliases.items():
        if name not in columns:
            columns = [name if column == alias else column for column in columns]
    return columns

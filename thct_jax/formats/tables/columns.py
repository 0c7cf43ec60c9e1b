"""The columns of a table as arrays. pandas parses them; rows are read only for messages."""

import io
import itertools
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterator
from typing import Any, NoReturn

import numpy as np

from thct_jax.errors import UserError
from thct_jax.formats.text import Row, Table, damage_named

_NO_VALUE = ("", "na", "n/a", "#n/a", "null", "none", "nan", "-nan", "<na>")
_LINE_END = re.compile(rb"\r\n?|\n")


class Columns:
    """The rows of a table that are not empty, column by column."""

    def __init__(self, table: Table, labels: Collection[str] = ()):
        """`labels` are the columns that may hold names."""
        first_row = next(iter(table), None)
        if first_row is None:
            raise UserError(f"{table.source}: has no rows. Export the recording again.")
        self.table = table
        *_, header_end = itertools.islice(_LINE_END.finditer(table.data), table.header_line)
        self._start = header_end.end()
        sample = table.data[self._start : self._start + 2**16]
        has_commas = table.separator != "," and re.search(rb"[0-9],[0-9]", sample)
        self._decimal = "," if has_commas else "."
        self._decimal_marks: set[str] = set()
        named = [name for name in labels if not first_row[name].isdecimal()]
        cells = self._parse(dtype={table.columns.index(name): "category" for name in named})
        self._check_short_rows(cells)
        self._filled = _filled_rows(cells)
        self._cells = cells.loc[self._filled]
        self._texts: Any = None

    def __len__(self) -> int:
        return len(self._cells)

    def is_numeric(self, column: str) -> bool:
        return bool(self._column(column).dtype.kind in "fiu")

    def is_whole(self, column: str) -> bool:
        cells = self._column(column)
        if cells.dtype.kind == "f":  # pandas reads a column with an empty cell as floats.
            return bool(((cells == cells.round()) & (cells.abs() < 2**53)).all())
        return bool(cells.dtype.kind == "i")

    def numbers(self, column: str) -> np.ndarray:
        """float64, with NaN for a cell that has no value."""
        if self.is_numeric(column):
            return self._column(column).to_numpy(float)
        return self._convert(column)

    def integers(self, column: str) -> np.ndarray:
        if self.is_whole(column):
            return self._column(column).to_numpy(np.int64)
        return np.array([row.integer(column) for row in self._rows()])

    def labels(self, column: str) -> tuple[np.ndarray, list[str]]:
        """Each row's code, or -1 for an empty cell, and the label of each code."""
        categories = self._column(column).astype("category").cat
        labels = [unicodedata.normalize("NFC", str(name).strip()) for name in categories.categories]
        return categories.codes.to_numpy(), labels

    def text(self, column: str) -> Any:
        """A pandas series of the stripped cells."""
        if self._texts is None:
            self._texts = self._parse(dtype=str, na_filter=False).loc[self._filled].fillna("")
        return self._texts[self.table.columns.index(column)].str.strip()

    def row(self, index: Any) -> Row:
        return next(itertools.islice(self._rows(), int(index), None))

    def refuse(self, index: Any, problem: str) -> NoReturn:
        raise UserError(f"{self.row(index).where}: {problem}.")

    def _column(self, column: str) -> Any:
        return self._cells[self.table.columns.index(column)]

    def _rows(self) -> Iterator[Row]:
        """The table's own rows, less those that pandas took for empty."""
        for row in self.table:
            if any(cell.lower() not in _NO_VALUE for cell in row.cells.values()):
                yield row

    def _parse(self, **options: Any) -> Any:
        import pandas as pd

        table = self.table
        stream = io.BytesIO(table.data)

        def read(**more: Any) -> Any:
            stream.seek(self._start)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # `_convert` handles mixed types.
                return pd.read_csv(
                    stream,
                    sep=r"\s+" if table.separator == " " else table.separator,
                    decimal=self._decimal,
                    names=range(len(table.columns)),
                    index_col=False,
                    skipinitialspace=True,
                    **options | more,
                )

        with damage_named(table.source, "a table"):
            try:
                return read()
            except pd.errors.ParserError:
                self._check_rows()
                return read(usecols=range(len(table.columns)))  # The extra fields were empty.

    def _check_rows(self) -> None:
        for _ in self.table:
            pass

    def _check_short_rows(self, cells: Any) -> None:
        """pandas fills a short row up, which would shift its values or hide a cut."""
        table = self.table
        if table.short_rows < table.width and cells[table.width - 1].hasnans:
            separators = table.data.count(table.separator.encode(), self._start)
            if table.separator == " " or separators != len(cells) * (len(table.columns) - 1):
                self._check_rows()

    def _convert(self, column: str) -> np.ndarray:
        """Parses a column with quoted decimal commas, unusual words for no value, or a fault."""
        import pandas as pd

        text = self.text(column)
        text = text.mask(text.str.lower().isin(_NO_VALUE))
        firsts = {mark: text.str.contains(mark, regex=False, na=False) for mark in ".,"}
        firsts = {mark: found.argmax() for mark, found in firsts.items() if found.any()}
        self._decimal_marks |= firsts.keys()
        if self._decimal == "," and self._has_fractions():
            self._decimal_marks.add(",")
        if len(self._decimal_marks) > 1:
            index = max(firsts.values(), default=0)
            self.refuse(
                index,
                f"{column} is {text.iloc[index][:40]!r}, and the file's numbers hold both points "
                "and commas. Use one decimal mark and no thousands separator",
            )
        numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        if (faulty := numbers.isna() & text.notna()).any():
            index = faulty.argmax()
            self.refuse(index, f"{column} is {text.iloc[index][:40]!r}. Write a number")
        return numbers.to_numpy(float, na_value=np.nan)

    def _has_fractions(self) -> bool:
        return bool((self._cells.select_dtypes("float") % 1 > 0).any(axis=None))


def _filled_rows(cells: Any) -> Any:
    """An index of the rows that have any value."""
    suspects = cells[0].isna().to_numpy(copy=True)
    if suspects.any():
        suspects[suspects] = cells[suspects].isna().all(axis=1)
    return ~suspects if suspects.any() else slice(None)

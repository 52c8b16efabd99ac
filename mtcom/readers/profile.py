"""A sheet's column names and sample values, from which its layout is inferred."""

from collections import Counter
from collections.abc import Callable, Iterator

from mtcom.errors import UserError
from mtcom.readers.cells import NULL_VALUES
from mtcom.readers.headers import normalize_name
from mtcom.readers.sheet import Body, Sheet


class MissingColumnError(UserError):
    """The sheet has no review text column, or lacks a column that an option names."""


class SheetProfile:
    """`rows` are the first data rows, with "" for null. `samples` are their values by column."""

    def __init__(self, sheet: Sheet, names: list[str], start: int) -> None:
        self.location, self.names = sheet.location, names
        self.binary_columns, self.has_header_row = sheet.binary_columns, sheet.has_header_row
        self._sheet, self._body = sheet, Body(start, len(names), min_width=0)
        self.rows = [
            list(map(_blank_null, row, names))
            for row in sheet.head[start:]
            if len(row) >= len(names)
        ]
        self.samples = [
            [row[index] for row in self.rows if row[index]] for index in range(len(names))
        ]

    def get_column_name(self, index: int) -> str:
        return self.names[index] or str(index + 1)

    def find_index(self, option: str, name: str) -> int:
        """Return the index of the column that `option` gives as `name` or as a 1-based position."""
        if name in self.names:
            return self.names.index(name)
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        normalized_names = list(map(normalize_name, self.names))
        if normalize_name(name) and normalize_name(name) in normalized_names:
            return normalized_names.index(normalize_name(name))
        raise MissingColumnError(
            f"{self.location}: {option}={name} names no column. It has {format_cells(self.names)}."
        )

    def matches_most(self, index: int, predicate: Callable[[str], object]) -> bool:
        """Whether `predicate` holds for over half of column `index`'s samples."""
        sample = self.samples[index]
        counts = Counter[bool]()
        for cell, count in Counter(sample).most_common():
            counts[bool(predicate(cell))] += count
            if 2 * counts[True] > len(sample) or 2 * counts[False] >= len(sample):
                break
        return 2 * counts[True] > len(sample)

    def iter_values(self, *indices: int) -> Iterator[str]:
        """Yield the samples of columns `indices`, then reread the sheet for all their values."""
        for index in indices:
            yield from self.samples[index]
        for table in self._sheet.read_body(self._body):
            for index in indices:
                yield from table.column(index).unique().to_pylist()

    def iter_rows(self, *indices: int) -> Iterator[tuple[str, ...]]:
        """Yield the cells of columns `indices` in the sample rows, then in every row."""
        yield from (tuple(row[index] for index in indices) for row in self.rows)
        names = [self.names[index] for index in indices]
        for table in self._sheet.read_body(self._body):
            for row in zip(*(table.column(index).to_pylist() for index in indices), strict=True):
                yield tuple(map(_blank_null, row, names))


def format_cells(cells: list[str]) -> str:
    return ", ".join(f"{index} {cell[:24]!r}" for index, cell in enumerate(cells[:30], 1))


def _blank_null(cell: str, column_name: str) -> str:
    """Return "" if `cell` is null or repeats the header."""
    return "" if cell.strip() in NULL_VALUES or cell == column_name else cell

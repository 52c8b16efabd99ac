"""The format-independent representation of a table: rows of strings."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import islice
from pathlib import Path

import pyarrow as pa

from mtcom.errors import UserError
from mtcom.limits import MAX_COLUMN_COUNT
from mtcom.readers.cells import MAX_EXACT_FLOAT
from mtcom.store.reviews import sanitize_text

HEAD_ROWS = 300
BATCH_ROWS = 10_000


@dataclass(frozen=True)
class Body:
    """The data region of a sheet: `width` columns, beginning at row index `start`.

    A row may omit trailing empty cells if it has at least `min_width` cells. A merged cell in
    column `text_index` is one review, whatever its height.
    """

    start: int
    width: int
    min_width: int
    text_index: int | None = None


@dataclass(frozen=True)
class Sheet:
    """`head` is the leading rows, titles and header included. `read_body` yields data batches.

    Columns are named by index, an empty cell is "", and a list or object is JSON. Empty rows are
    preserved, so that row numbers match those in a spreadsheet. Each index in `binary_columns` is
    an empty column, whose embedded files are in an appended column `bytes:<index>`.
    """

    location: str
    head: list[list[str]]
    read_body: Callable[[Body], Iterator[pa.Table]]
    has_header_row: bool = True  # JSON and Parquet have field names but no header row
    name: str = ""  # of a workbook's sheet
    binary_columns: tuple[int, ...] = ()


@dataclass
class ReadReport:
    """A reader's report on one file: each field's columns, and `notes`, counts by reason.

    `adopted_taxonomy` is the corpus's own taxonomy file, if the labels use its aspects.
    """

    format: str = "table"
    adopted_taxonomy: Path | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)
    unread_columns: list[str] = field(default_factory=list)
    rating_scale: float | None = None
    notes: Counter[str] = field(default_factory=Counter)

    def add_note(self, reason: str, count: int) -> None:
        if count:
            self.notes[reason] += count


def check_column_count(location: str, column_count: int) -> None:
    if column_count > MAX_COLUMN_COUNT:
        raise UserError(
            f"{location} has {column_count:,} columns, and the limit is {MAX_COLUMN_COUNT:,}. "
            "Give each review a row, and delete the columns that are not needed."
        )


def format_cell(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value or isinstance(value, bytes):
        return ""
    if isinstance(value, float) and value.is_integer():
        # Scientific notation marks a number whose last digits are lost.
        return str(int(value)) if abs(value) < MAX_EXACT_FLOAT else f"{value:.14e}"
    if isinstance(value, datetime | date):
        return value.isoformat()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=format_cell)
    return str(value)


def to_string_array(cells: Sequence[str]) -> pa.Array:
    try:
        return pa.array(cells, pa.string())
    except UnicodeEncodeError:
        return pa.array(map(sanitize_text, cells), pa.string())


def batch_rows(rows: Iterable[Sequence[str]]) -> Iterator[pa.Table]:
    """Group `rows`, which must have equal width, into tables of up to `BATCH_ROWS` rows."""
    remaining = iter(rows)
    while batch := list(islice(remaining, BATCH_ROWS)):
        columns = zip(*batch, strict=True)
        yield pa.table({str(index): to_string_array(cells) for index, cells in enumerate(columns)})

"""Parse a sheet's columns, leaving out a few invalid cells and rejecting a column of many."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mtcom.errors import UserError
from mtcom.limits import MAX_CELL_LENGTH
from mtcom.readers.cells import CellErrors, InvalidCellError, parse_cells, parse_names
from mtcom.readers.layout import Layout
from mtcom.readers.sheet import ReadReport, Sheet

_MAX_INVALID_CELLS, _MAX_INVALID_FRACTION = 3, 0.05  # whichever allows more
_MAX_SYSTEMATIC_FRACTION = 0.01


class ColumnParser:
    def __init__(self, sheet: Sheet, layout: Layout, report: ReadReport) -> None:
        self._sheet, self._layout, self._report = sheet, layout, report
        self._valid_counts: Counter[int] = Counter()
        self._invalid_counts: Counter[tuple[int, bool]] = Counter()  # by (index, is_systematic)
        self._first_errors: dict[tuple[int, bool], InvalidCellError] = {}

    def get_cells(self, table: pa.Table, index: int) -> pa.Array:
        """Return column `index` of `table`, after checking the length of its cells."""
        cells = table.column(index).combine_chunks()
        if cells.nbytes > MAX_CELL_LENGTH:
            candidates = cells.filter(pc.greater(pc.binary_length(cells), MAX_CELL_LENGTH))
            for cell in candidates.to_pylist():
                if len(cell) > MAX_CELL_LENGTH:
                    expected = f"at most {MAX_CELL_LENGTH:,} characters. Shorten the cell"
                    raise self._build_error(index, InvalidCellError(cell, expected))
        return cells

    def parse_array(
        self,
        table: pa.Table,
        index: int,
        parse: Callable[[pa.Array, CellErrors], pa.Array],
        null_reason: str,
    ) -> pa.Array:
        """Parse column `index`. Valid cells that `parse` maps to null count under `null_reason`."""
        cells, errors = self.get_cells(table, index), CellErrors()
        parsed = parse(cells, errors)
        invalid_count = self._count_errors(index, cells, errors, len(parsed) - parsed.null_count)
        unparsed = parse_names(cells.filter(parsed.is_null()))
        self._report.add_note(null_reason, len(unparsed) - unparsed.null_count - invalid_count)
        return parsed

    def parse_objects(self, table: pa.Table, index: int, parse: Callable[[str], Any]) -> list[Any]:
        """Parse column `index` into Python objects."""
        cells, errors = self.get_cells(table, index), CellErrors()
        encoded = cells.dictionary_encode()
        distinct_values = parse_cells(encoded.dictionary.to_pylist(), parse, errors)
        values = [distinct_values[code] for code in encoded.indices.to_pylist()]
        self._count_errors(index, cells, errors, len(values) - values.count(None))
        return values

    def _count_errors(
        self, index: int, cells: pa.Array, errors: CellErrors, valid_count: int
    ) -> int:
        """Return the count of invalid `cells`, or raise if the column has had too many so far."""
        self._valid_counts[index] += valid_count
        if not errors:
            return 0
        cell_counts = Counter(cells.to_pylist())
        for error in errors:
            self._invalid_counts[index, error.is_systematic] += cell_counts[error.cell]
            self._first_errors.setdefault((index, error.is_systematic), error)
        systematic_count = self._invalid_counts[index, True]
        invalid_count = systematic_count + self._invalid_counts[index, False]
        total_count = invalid_count + self._valid_counts[index]
        if systematic_count > _MAX_SYSTEMATIC_FRACTION * total_count:
            raise self._build_error(index, self._first_errors[index, True])
        first_error = self._first_errors.get((index, False), errors[0])
        if 2 * invalid_count >= total_count or invalid_count > max(
            _MAX_INVALID_CELLS, _MAX_INVALID_FRACTION * total_count
        ):
            raise self._build_error(index, first_error)
        batch_count = sum(cell_counts[error.cell] for error in errors)
        name = self._layout.profile.get_column_name(index)
        self._report.add_note(f"invalid cells left out of column {name}", batch_count)
        return batch_count

    def _build_error(self, index: int, error: InvalidCellError) -> UserError:
        return UserError(
            f"{self._locate_cell(index, error.cell)}, "
            f"column {self._layout.profile.get_column_name(index)}: "
            f"found {error.cell[:60]!r}, expected {error}."
        )

    def _locate_cell(self, index: int, cell: str) -> str:
        row_number = self._layout.body.start + 1 if self._sheet.has_header_row else 1
        for table in self._sheet.read_body(self._layout.body):
            if (offset := pc.index(table.column(index), cell).as_py()) >= 0:
                return f"{self._sheet.location}, row {row_number + offset}"
            row_number += len(table)
        return self._sheet.location

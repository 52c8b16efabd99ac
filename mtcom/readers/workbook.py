"""Excel workbooks, which calamine loads into memory in full."""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import partial, reduce
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from mtcom.errors import UserError
from mtcom.limits import check_file, check_uncompressed_size
from mtcom.readers.sheet import HEAD_ROWS, Body, ReadReport, Sheet, batch_rows, format_cell

_Range = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column)

_MAX_MEGABYTES = 500
_MAX_CELLS = 30_000_000  # in the range from A1 to the last used cell
_SHARED_CELL = re.compile(rb"""t=["']s["'][^<]{0,200}<(?:\w+:)?v>(\d{1,9})""")
# Without a column beyond Z or a row of seven digits, a sheet is within `_MAX_CELLS`.
_FAR_REFERENCE = re.compile(rb"""r=["'](?:[a-zA-Z]{2,7}\d|[a-zA-Z]\d{7})""")
_NON_EMPTY_CELL = re.compile(
    rb"""\sr=["']([a-zA-Z]{1,7})(\d{1,10})["'][^<>]{0,200}+(?<!/)>(?!</)"""
)
_CORRUPT_FILE_ERRORS = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    ValueError,
    OSError,
)


def open_workbook_sheets(path: Path, report: ReadReport) -> Iterator[Sheet]:
    check_file(path, _MAX_MEGABYTES, "Save it as CSV, which may have any size.")
    content = path.read_bytes()
    try:
        has_merged_cells = not content.startswith(b"PK") or _scan_archive(
            path, zipfile.ZipFile(io.BytesIO(content))
        )
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for metadata in workbook.sheets_metadata:
            if metadata.visible != SheetVisibleEnum.Visible:
                report.add_note(f"hidden sheet skipped: {metadata.name}", 1)
                continue
            location = f"{path}, sheet {metadata.name}"
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=has_merged_cells)
            _check_extent(location, *(index + 1 for index in sheet.end or (0, 0)))
            if rows := sheet.to_python(skip_empty_area=False):
                head = [list(map(format_cell, row)) for row in rows[:HEAD_ROWS]]
                ranges = sheet.merged_cell_ranges if has_merged_cells else []
                yield Sheet(location, head, partial(_read_body, rows, ranges), name=metadata.name)
    except _CORRUPT_FILE_ERRORS as error:
        raise UserError(
            f"{path} does not open as an Excel workbook: {error}. Unpack it if it is a zip "
            "archive, or else save it again without a password or a stray cell far from the rest."
        ) from error


def _read_body(rows: list[list[Any]], ranges: list[_Range], body: Body) -> Iterator[pa.Table]:
    """Yield the body, without converting empty rows: a stray cell can add a million of them."""
    return batch_rows(
        row if row.count("") == len(row) else list(map(format_cell, row))
        for row in _fill_merged_cells(rows, ranges, body)
    )


def _fill_merged_cells(
    rows: list[list[Any]], ranges: list[_Range], body: Body
) -> Iterator[list[Any]]:
    """Yield the body's rows, with each merged cell's value repeated down its first column."""
    columns_by_top = defaultdict(list)
    for (top, left), (bottom, _) in ranges:
        if top < bottom and left < body.width:
            columns_by_top[top].append((left, bottom))
    merged_cells: dict[int, tuple[Any, int]] = {}  # (value, last row index) by column
    for index, row in enumerate(islice(rows, body.start, None), body.start):
        if merged_cells:
            merged_cells = {left: cell for left, cell in merged_cells.items() if index <= cell[1]}
        if merged_cells and body.text_index not in merged_cells and any(row):
            yield [merged_cells.get(left, (cell,))[0] for left, cell in enumerate(row)]
        else:
            yield row
        for left, bottom in columns_by_top.get(index, ()):
            merged_cells[left] = (row[left], bottom)


def _check_extent(location: str, height: int, width: int) -> None:
    if height * width > _MAX_CELLS:
        raise UserError(
            f"{location} reaches row {height:,} and column {width:,}, and the limit is "
            f"{_MAX_CELLS:,} cells. Delete any stray cell, or save it as CSV."
        )


def _scan_archive(path: Path, archive: zipfile.ZipFile) -> bool:
    """Check the limits before calamine allocates anything, and return whether cells are merged.

    The uncompressed size counts both zip compression and shared-string references.
    """
    size = sum(member.file_size for member in archive.infolist())
    check_uncompressed_size(path, size)
    lengths: dict[int, int] = {}
    for name in archive.namelist():
        if name.lower().endswith("sharedstrings.xml"):
            lengths = dict(enumerate(map(len, archive.read(name).split(b"si>")[1::2])))
    has_merged_cells = False
    for name in archive.namelist():
        if name.endswith(".xml"):
            xml = archive.read(name)  # also verifies the member's declared size
            size += sum(lengths.get(int(index), 0) for index in _SHARED_CELL.findall(xml))
            has_merged_cells |= b"mergeCell" in xml
            if _FAR_REFERENCE.search(xml):
                _check_extent(f"{path}, {PurePosixPath(name).stem}", *_measure_extent(xml))
    check_uncompressed_size(path, size)
    return has_merged_cells


def _measure_extent(xml: bytes) -> tuple[int, int]:
    """Return the height and width of the range from A1 to the last non-empty cells in `xml`."""
    height, column_names = 0, set()
    for match in _NON_EMPTY_CELL.finditer(xml):
        column_names.add(match[1].upper())
        height = max(height, int(match[2]))
    last_name = max(column_names, key=lambda name: (len(name), name), default=b"")
    return height, reduce(lambda width, letter: 26 * width + letter - ord("A") + 1, last_name, 0)

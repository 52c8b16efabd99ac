"""CSV and TSV files."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mtcom.errors import UserError
from mtcom.limits import MAX_CELL_LENGTH
from mtcom.readers.headers import find_header
from mtcom.readers.sheet import HEAD_ROWS, Body, Sheet, batch_rows
from mtcom.readers.text import check_line_lengths, open_text

LARGE_FILE_BYTES = 8_000_000

_BLOCK_BYTES = 1 << 22
_DELIMITERS = ",\t;|"


def open_delimited_sheet(path: Path, columns: Mapping[str, str], encoding: str) -> Sheet:
    """Open `path` with the delimiter that gives the best header, else the most uniform rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    check_line_lengths(path)
    with open_text(path, "", encoding) as file:
        lines = list(islice(file, 4 * HEAD_ROWS))
    heads = {delimiter: _parse_head(lines, delimiter) for delimiter in _DELIMITERS}

    def score_delimiter(delimiter: str) -> tuple[int, ...]:
        head = heads[delimiter]
        if (index := find_header(head, columns)) is not None:
            return (1, len(head[index]))
        widths = sorted(len(row) for row in head if row) or [0]
        return (0, widths[len(widths) // 4])

    delimiter = max(heads, key=score_delimiter)
    header = (
        heads[delimiter][find_header(heads[delimiter], columns) or 0][1:]
        if heads[delimiter]
        else []
    )
    skip_spaces = bool(header) and all(name.startswith(" ") for name in header)  # as in "a, b, c"
    head = _parse_head(lines, delimiter, skip_spaces) if skip_spaces else heads[delimiter]
    return Sheet(str(path), head, partial(_read_body, path, encoding, delimiter, skip_spaces))


def _parse_head(lines: list[str], delimiter: str, skip_spaces: bool = False) -> list[list[str]]:
    head: list[list[str]] = []
    with suppress(csv.Error):  # `_read_body` reports the error with its line number
        head += islice(
            csv.reader(lines, delimiter=delimiter, skipinitialspace=skip_spaces), HEAD_ROWS
        )
    return head


def _read_body(
    path: Path, encoding: str, delimiter: str, skip_spaces: bool, body: Body
) -> Iterator[pa.Table]:
    """Read a large file with Arrow up to its first irregular row, and the rest with `csv`.

    Only the `csv` module gives the line numbers that error messages need.
    """
    rows_read = 0
    is_large = path.stat().st_size > LARGE_FILE_BYTES
    if is_large and body.width > 1 and not skip_spaces and _has_balanced_quotes(path, delimiter):
        with suppress(pa.ArrowInvalid, UnicodeError):
            for table in _read_with_arrow(path, encoding, delimiter, body):
                rows_read += len(table)
                yield table
            return
    yield from batch_rows(
        islice(_read_with_csv(path, encoding, delimiter, skip_spaces, body), rows_read, None)
    )


def _has_balanced_quotes(path: Path, delimiter: str) -> bool:
    """Whether every quote opens or closes a field. Arrow silently joins rows after a stray one."""
    boundary_bytes = list(f'{delimiter}"\r\n'.encode())
    quote_count = 0
    with path.open("rb") as file:
        while lines := file.read(_BLOCK_BYTES).removeprefix(BOM_UTF8) + file.readline():
            data = np.frombuffer(b"\n" + lines + b"\n", np.uint8) if b'"' in lines else np.empty(0)
            quotes = np.flatnonzero(data == ord('"'))
            opening, closing = quotes[quote_count % 2 :: 2], quotes[1 - quote_count % 2 :: 2]
            if not np.isin(data[np.concatenate([opening - 1, closing + 1])], boundary_bytes).all():
                return False
            quote_count += len(quotes)
    return quote_count % 2 == 0


def _read_with_arrow(path: Path, encoding: str, delimiter: str, body: Body) -> Iterator[pa.Table]:
    names = [str(index) for index in range(body.width)]
    with open_text(path, "", encoding) as file:
        preamble_reader = csv.reader(file, delimiter=delimiter)
        list(islice(preamble_reader, body.start))
    with pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=preamble_reader.line_num,
            encoding=encoding.removesuffix("-sig"),
            block_size=_BLOCK_BYTES,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    ) as reader:
        for batch in reader:
            yield pa.Table.from_batches([batch])


def _read_with_csv(
    path: Path, encoding: str, delimiter: str, skip_spaces: bool, body: Body
) -> Iterator[list[str]]:
    with open_text(path, "", encoding) as file:
        reader = csv.reader(file, delimiter=delimiter)
        list(islice(reader, body.start))
        preamble_line_count = reader.line_num
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=skip_spaces, strict=True)
        line_number = preamble_line_count + 1
        try:
            for row in reader:
                if len(row) != body.width:
                    _check_width(row, body, f"{path}, line {line_number}")
                    row = (row + [""] * body.width)[: body.width]  # noqa: PLW2901
                yield row
                line_number = preamble_line_count + reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise UserError(
                    f"{path}, line {line_number}: a field has over {MAX_CELL_LENGTH:,} characters, "
                    "or its quote is never closed. Fix the line."
                ) from error
            raise UserError(
                f"{path}, line {line_number}: a quoted field does not end where it should "
                f'({error}). The file is truncated, or a " inside a field was not doubled. '
                "Fix the line."
            ) from error


def _check_width(row: list[str], body: Body, location: str) -> None:
    if any(cell.strip() for cell in row[body.width :]):
        is_json = any(re.match(r"""\s*(\{.*[^}]|\[['"{].*[^]])$""", cell) for cell in row)
        cause = "JSON or a list" if is_json else "A value that contains the delimiter"
        cause += " was written without quotes around it"
    elif len(row) < body.min_width and any(cell.strip() for cell in row):
        cause = "The row is truncated, is not a review, or has a line break in an unquoted text"
    else:
        return
    raise UserError(
        f"{location}: expected {body.width} fields, found {len(row)}. {cause}. "
        "Fix the line, or write the file again with a CSV library, which quotes such fields."
    )

"""Parsing primitives shared by the column parsers."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

NULL_VALUES = frozenset(
    {
        "",
        "nan",
        "NaN",
        "NAN",
        "NaT",
        "None",
        "none",
        "null",
        "NULL",
        "NA",
        "N/A",
        "n/a",
        "#N/A",
        "<NA>",
    }
    | {"\\N", "-", "--", "—", "/", "[]", "{}", "无", "暂无", "未知", "未评分", "无评分", "暂无评分"}
)


_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+[eE]\+?\d+|\d[eE]\+\d+")
MAX_EXACT_FLOAT = 2**53


class InvalidCellError(ValueError):
    """A cell cannot be parsed. The message gives the expected format and the fix.

    `is_systematic` is true if the cell suggests that the column's other cells are misread too.
    """

    def __init__(self, cell: str, message: str, *, is_systematic: bool = False) -> None:
        super().__init__(message)
        self.cell, self.is_systematic = cell, is_systematic


class CellErrors(list[InvalidCellError]):
    """Collects one error per distinct invalid cell."""


def parse_cells(
    cells: list[str], parse: Callable[[str], object], errors: CellErrors | None = None
) -> list[Any]:
    """Parse `cells`. `NULL_VALUES` become None, as do invalid cells if `errors` is given."""
    values: list[Any] = []
    for cell in cells:
        try:
            values.append(None if cell.strip() in NULL_VALUES else parse(cell))
        except InvalidCellError as error:
            if errors is None:
                raise
            errors.append(InvalidCellError(cell, str(error), is_systematic=error.is_systematic))
            values.append(None)
    return values


def parse_distinct(
    cells: pa.Array,
    parse: Callable[[str], object],
    data_type: pa.DataType,
    errors: CellErrors | None = None,
) -> pa.Array:
    """Apply `parse_cells` to an array, calling `parse` once per distinct cell."""
    encoded = cells.dictionary_encode()
    values = parse_cells(encoded.dictionary.to_pylist(), parse, errors)
    return pa.array(values, data_type).take(encoded.indices)


def all_match(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py())


def normalize_cell(cell: str) -> str:
    """NFKC-normalize `cell`, and strip whitespace and spreadsheet text markers (', ="")."""
    return re.sub(r"""^'|^="(.*)"$""", r"\1", unicodedata.normalize("NFKC", cell).strip())


def normalize_integer(cell: str) -> str:
    """Undo the formatting that a spreadsheet or pandas applied to an integer in `cell`."""
    text = normalize_cell(cell)
    if re.fullmatch(r"\d{1,3}([,. ])\d{3}(\1\d{3})+", text):
        return re.sub(r"\D", "", text)
    match = re.fullmatch(r"(-?\d)\.(\d+)[eE]\+?(\d\d?)", text)
    if match and len(match[2].rstrip("0")) <= int(match[3]) <= len(match[2]):  # no digit is lost
        return match[1] + match[2][: int(match[3])]
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def parse_names(cells: pa.Array) -> pa.Array:
    return parse_distinct(cells, str.strip, pa.string())


def parse_ids(cells: pa.Array) -> pa.Array:
    """Parse ids. One that lost digits as a float becomes null: it may equal another review's."""
    if pc.ascii_is_decimal(cells).false_count == 0 or all_match(cells, r"^[\w-]*\d[\w-]*$"):
        return cells
    return parse_distinct(cells, _parse_id, pa.string())


def _parse_id(cell: str) -> str | None:
    text = normalize_integer(cell)
    is_float = re.fullmatch(r"\d+[.,]\d+(?:[eE]\+?\d+)?", normalize_cell(cell))
    if _ROUNDED_NUMBER.fullmatch(text) or (
        is_float and text.isdecimal() and float(text) >= MAX_EXACT_FLOAT
    ):
        return None
    return text


def get_item_name(item: dict[str, Any]) -> str:
    """Return the name of a tag or sub-score that is given as a JSON object."""
    keys = ("tag", "name", "title", "content", "text", "label", "tagName", "labelName")
    return next((item[key] for key in keys if isinstance(item.get(key), str)), "")


def parse_literal(cell: str) -> object:
    """Parse `cell` as a JSON or Python list or object. Return None if it is neither."""
    cell = cell.strip()
    if cell[:1] not in ("[", "{", "("):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        with warnings.catch_warnings(action="ignore"):  # invalid escapes in Windows paths
            # NumPy's repr omits commas, so Python would concatenate adjacent strings.
            value = ast.literal_eval(re.sub(r"(?<=[^\s,:\[])'\s+'", "', '", cell))
        return list(value) if isinstance(value, tuple | set) else value
    return None

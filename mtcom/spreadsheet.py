"""Write CSV that spreadsheets decode as UTF-8, with no cell evaluated as a formula."""

import codecs
import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")
# Strings that Excel converts to numbers or dates.
_AUTO_CONVERTED = re.compile(r"\d{12,}|0\d+|\d+[eE]\d+|\d\d?[-/]\d\d?")
_MAX_CELL_LENGTH = 32_767  # UTF-16 units; Excel overflows the rest into the next rows


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Write `rows` to `path`. For Excel, a BOM marks UTF-8 and an apostrophe marks a text cell."""
    with path.open("wb") as file:
        dump_csv(file, rows)


def dump_csv(file: BinaryIO, rows: Iterable[Iterable[object]]) -> None:
    """Write `rows` as `write_csv` does, to the open `file`."""
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file), quoting=csv.QUOTE_ALL)
    writer.writerows(map(_escape_cell, row) for row in rows)


def unescape_cell(cell: str) -> str:
    """Return the string that `write_csv` wrote as `cell`, unless it was truncated."""
    if cell.endswith("\t") and _AUTO_CONVERTED.fullmatch(cell.rstrip("\t")):
        return cell[:-1]
    return cell[1:] if cell.startswith("'") and _needs_apostrophe(cell) else cell


def truncate_cell(cell: str) -> str:
    """Shorten `cell` to Excel's maximum length, ending it with an ellipsis."""
    if 2 * len(cell) <= _MAX_CELL_LENGTH:
        return cell
    encoded = cell.encode("utf-16-le")
    if len(encoded) > 2 * _MAX_CELL_LENGTH:
        return encoded[: 2 * _MAX_CELL_LENGTH - 2].decode("utf-16-le", "ignore") + "…"
    return cell


def _needs_apostrophe(cell: str) -> bool:
    """Leading apostrophes are skipped, so that escaping is reversible."""
    content = cell.lstrip("'")
    return content.startswith(("\t", "\r")) or content.lstrip().startswith(_FORMULA_PREFIXES)


def _escape_cell(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    if _AUTO_CONVERTED.fullmatch(cell.rstrip("\t")):
        return f"{cell}\t"  # invisible in Excel, and stripped by `import`
    return truncate_cell(f"'{cell}" if _needs_apostrophe(cell) else cell)

"""Open a table in any supported format, detected from its first bytes, not its extension."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from mtcom.errors import UserError
from mtcom.readers.delimited import open_delimited_sheet
from mtcom.readers.json_records import open_json_sheet
from mtcom.readers.sheet import ReadReport, Sheet
from mtcom.readers.text import read_prefix, resolve_encoding

_WORKBOOK_MAGIC = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_PARQUET_MAGIC = b"PAR1"
_EMBEDDED_JSON = re.compile(r'[^\t,;|]{1,200}?\{\s*"[^"\n]+"\s*:')  # as after a comment


def is_text(path: Path) -> bool:
    return _read_magic(path) not in (*_WORKBOOK_MAGIC, _PARQUET_MAGIC)


def is_json(path: Path, encoding: str | None = None) -> bool:
    return is_text(path) and bool(
        re.match(r'\s*(\[\s*[]{["]|\{\s*["}])', read_prefix(path, 1000, encoding))
    )


def open_sheets(
    path: Path,
    columns: Mapping[str, str],
    encoding: str | None = None,
    report: ReadReport | None = None,
) -> Iterator[Sheet]:
    report = report or ReadReport()
    # Import each binary format's library lazily, when a file needs it.
    if _read_magic(path) == _PARQUET_MAGIC:
        from mtcom.readers.parquet import open_parquet_sheet

        yield open_parquet_sheet(path)
    elif _read_magic(path) in _WORKBOOK_MAGIC:
        from mtcom.readers.workbook import open_workbook_sheets

        yield from open_workbook_sheets(path, report)
    elif is_json(path, encoding := resolve_encoding(path, encoding)):
        yield open_json_sheet(path, columns, encoding, report)
    elif re.match(r"\s*<[?!a-zA-Z]", read_prefix(path, 1000, encoding)):
        raise UserError(
            f"{path} is a web page or XML, not a table. If a spreadsheet opens it, save it from "
            "there as .xlsx."
        )
    elif _EMBEDDED_JSON.match(read_prefix(path, 1000, encoding)):
        raise UserError(f"{path} is JSON preceded by other text. Delete all that surrounds it.")
    else:
        yield open_delimited_sheet(path, columns, encoding)


def _read_magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)

"""Stream rows to an Excel workbook, in constant memory and without temporary files.

Strings are written as inline strings, which a spreadsheet never evaluates or converts.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import lru_cache
from itertools import batched, chain
from typing import BinaryIO, NamedTuple
from xml.sax.saxutils import quoteattr
from zipfile import ZIP_DEFLATED, ZipFile

from mtcom.spreadsheet import truncate_cell

MAX_ROWS = 1_048_576  # per sheet, with the header

Cell = str | int | float | date | None

_SCHEMAS = "http://schemas.openxmlformats.org"
_NAMESPACE = f"{_SCHEMAS}/spreadsheetml/2006/main"
_RELATIONSHIPS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_EPOCH_ORDINAL = date(1899, 12, 30).toordinal()
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# XML cannot hold most control characters. SpreadsheetML writes them as _xHHHH_.
_NEEDS_ESCAPING = re.compile(r"[&<>\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

_TOP = '<alignment vertical="top"/>'
_WRAPPED = '<alignment vertical="top" wrapText="1"/>'
# Each style's built-in number format id, font id and alignment.
_STYLES = {
    "plain": (0, 0, ""),
    "header": (0, 1, _WRAPPED),
    "wrapped": (0, 0, _WRAPPED),
    "decimal": (2, 0, ""),
    "percent": (10, 0, ""),
    "date": (14, 0, _TOP),
    "top": (0, 0, _TOP),
}


class Column(NamedTuple):
    name: str
    width: int = 12  # in digits
    style: str = "plain"  # a key of `_STYLES`


class WorkbookWriter:
    def __init__(self, archive: ZipFile, sheet_names: Sequence[str]) -> None:
        self._archive, self._sheet_names = archive, sheet_names

    def write_sheet(
        self, name: str, columns: Sequence[Column], rows: Iterable[Sequence[Cell]]
    ) -> None:
        """Write the sheet `name`, with a frozen, filterable header. Any sheet may be first."""
        styles = [list(_STYLES).index(column.style) for column in columns]
        header = _format_row([column.name for column in columns], [1] * len(columns))
        widths = "".join(
            f'<col min="{index}" max="{index}" width="{column.width}" customWidth="1"/>'
            for index, column in enumerate(columns, 1)
        )
        row_count = 0
        path = f"xl/worksheets/sheet{self._sheet_names.index(name) + 1}.xml"
        with self._archive.open(path, "w") as file:
            file.write(
                f'<worksheet xmlns="{_NAMESPACE}"><sheetViews><sheetView workbookViewId="0">'
                '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
                f"</sheetView></sheetViews><cols>{widths}</cols><sheetData>".encode()
            )
            for batch in batched(chain([header], (_format_row(row, styles) for row in rows)), 500):
                elements = (
                    f'<row r="{index}">{cells}</row>'
                    for index, cells in enumerate(batch, row_count + 1)
                )
                file.write("".join(elements).encode(errors="replace"))
                row_count += len(batch)
            last_cell = f"{_get_column_letters(len(columns))}{row_count}"
            file.write(f'</sheetData><autoFilter ref="A1:{last_cell}"/></worksheet>'.encode())


@contextmanager
def open_workbook(file: BinaryIO, sheet_names: Sequence[str]) -> Iterator[WorkbookWriter]:
    """Yield a writer to `file`. The block must write each of `sheet_names` once."""
    sheets = [f"worksheets/sheet{index}.xml" for index in range(1, len(sheet_names) + 1)]
    parts = {"workbook.xml": "sheet.main", "styles.xml": "styles"}
    parts |= dict.fromkeys(sheets, "worksheet")
    overrides = "".join(
        f'<Override PartName="/xl/{path}" ContentType="{_CONTENT_TYPE}.{kind}+xml"/>'
        for path, kind in parts.items()
    )
    sheet_elements = "".join(
        f'<sheet name={quoteattr(name)} sheetId="{index}" r:id="rId{index}"/>'
        for index, name in enumerate(sheet_names, 1)
    )
    with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(
            "[Content_Types].xml",
            f'<Types xmlns="{_SCHEMAS}/package/2006/content-types"><Default Extension="rels" '
            'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
            f'<Default Extension="xml" ContentType="application/xml"/>{overrides}</Types>',
        )
        archive.writestr(
            "_rels/.rels", _format_relationships({"xl/workbook.xml": "officeDocument"})
        )
        archive.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns="{_NAMESPACE}" xmlns:r="{_RELATIONSHIPS}"><bookViews><workbookView/>'
            f"</bookViews><sheets>{sheet_elements}</sheets></workbook>",
        )
        archive.writestr(
            "xl/_rels/workbook.xml.rels",
            _format_relationships({**dict.fromkeys(sheets, "worksheet"), "styles.xml": "styles"}),
        )
        archive.writestr("xl/styles.xml", _format_styles())
        yield WorkbookWriter(archive, sheet_names)


def _format_row(cells: Sequence[Cell], styles: Sequence[int]) -> str:
    return "".join(map(_format_cell, cells, styles))


@lru_cache(maxsize=4096)
def _format_cell(cell: Cell, style: int) -> str:
    start = f'<c s="{style}"' if style else "<c"
    if cell is None or cell == "":
        return "<c/>"
    if isinstance(cell, str):
        text = _NEEDS_ESCAPING.sub(_escape_character, truncate_cell(cell))
        return f'{start} t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'
    number = cell.toordinal() - _EPOCH_ORDINAL if isinstance(cell, date) else cell
    return f"{start}><v>{number}</v></c>"


def _escape_character(match: re.Match[str]) -> str:
    return _ENTITIES.get(match[0]) or f"_x{ord(match[0]):04X}_"


def _get_column_letters(column_number: int) -> str:
    quotient, remainder = divmod(column_number - 1, 26)
    return (_get_column_letters(quotient) if quotient else "") + chr(ord("A") + remainder)


def _format_relationships(kinds_by_target: dict[str, str]) -> str:
    elements = "".join(
        f'<Relationship Id="rId{index}" Type="{_RELATIONSHIPS}/{kind}" Target="{target}"/>'
        for index, (target, kind) in enumerate(kinds_by_target.items(), 1)
    )
    return (
        f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{elements}</Relationships>'
    )


def _format_styles() -> str:
    font = '<sz val="11"/><name val="Calibri"/></font>'
    formats = "".join(
        f'<xf numFmtId="{format_id}" fontId="{font_id}" fillId="0" borderId="0" xfId="0" '
        f'applyNumberFormat="1" applyFont="1" applyAlignment="1">{alignment}</xf>'
        for format_id, font_id, alignment in _STYLES.values()
    )
    return (
        f'<styleSheet xmlns="{_NAMESPACE}"><fonts count="2"><font>{font}<font><b/>{font}</fonts>'
        '<fills count="2"><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>'
        f'</cellStyleXfs><cellXfs count="{len(_STYLES)}">{formats}</cellXfs><cellStyles count="1">'
        '<cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
    )

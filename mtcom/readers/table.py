"""Read a table of reviews, in any format, into `REVIEW_SCHEMA`'s columns."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from mtcom.errors import UserError
from mtcom.limits import check_file
from mtcom.readers.column_parser import ColumnParser
from mtcom.readers.conversion import SheetConverter
from mtcom.readers.formats import open_sheets
from mtcom.readers.labels.annotations import Annotation
from mtcom.readers.labels.aspects import AspectResolver
from mtcom.readers.labels.conversion import LabelConverter
from mtcom.readers.layout import Layout, infer_layout
from mtcom.readers.long_tables import AnnotatedRows, group_long_rows
from mtcom.readers.options import ReadOptions
from mtcom.readers.photo_lists import is_url
from mtcom.readers.profile import MissingColumnError
from mtcom.readers.sheet import ReadReport, Sheet, check_column_count
from mtcom.records import REVIEW_SCHEMA
from mtcom.workspace import StrPath

_COLUMN_DEFAULTS = {"text": "", "spans_complete": False} | {
    column.name: [] for column in REVIEW_SCHEMA if pa.types.is_list(column.type)
}
# Sheet names that are defaults, periods, pages, splits or kinds of review, and so not shops.
_GENERIC_SHEET_NAME = re.compile(
    r"(?:sheet|table|tabelle|feuil|hoja|page|part|batch|week|data|raw|clean(?:ed)?|copy|all|new|old"
    r"|export|results?|reviews?|comments?|train|dev|val(?:idation)?|test|pos(?:itive)?|neg(?:ative)?"
    r"|neutral|good|bad|stars?|q|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?"
    r"|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|google|yelp|tripadvisor"
    r"|工作表|数据|原始|清洗|筛选|去重|副本|备份|全部|汇总|明细|导出|结果|评[论价]|[好中差]评|[正负]面"
    r"|训练|验证|测试|季度|美团|大众|点评|饿了么|抖音|外卖|堂食|团购|有图|其他"
    r"|[第页批组表集后年月日周星上下半本一二三四五六七八九十]|[\W\d_])*",
    re.IGNORECASE,
)


def read_table(
    path: StrPath,
    columns: Mapping[str, str] | None = None,
    rating_scale: float | None = None,
    report: ReadReport | None = None,
    *,
    encoding: str | None = None,
    with_labels: bool = True,
    with_cells: bool = False,
) -> Iterator[pa.Table]:
    """Yield `REVIEW_SCHEMA` batches, one row per review. Photos are URLs or absolute paths.

    `with_cells` appends the columns `author` and `cells`, a struct of the row's source cells.
    """
    directory = Path(path).absolute().parent.resolve()

    def resolve_photo(photo: str) -> str:
        return photo if is_url(photo) else os.path.normpath(directory / photo.replace("\\", "/"))

    options = ReadOptions(
        columns=columns or {}, rating_scale=rating_scale, encoding=encoding, with_labels=with_labels
    )
    report = report or ReadReport()
    aspects = AspectResolver(options, report)
    for batch in read_batches(Path(path), options, aspects, report, with_cells):
        arrays = {}
        for name, data_type in zip(REVIEW_SCHEMA.names, REVIEW_SCHEMA.types, strict=True):
            column = batch[name] if name in batch.column_names else pa.nulls(len(batch), data_type)
            arrays[name] = column.fill_null(pa.scalar(_COLUMN_DEFAULTS.get(name), data_type))
        photos = [list(map(resolve_photo, row)) for row in arrays["photos"].to_pylist()]
        table = pa.table({**arrays, "photos": photos}, schema=REVIEW_SCHEMA)
        if with_cells:
            has_authors = "author" in batch.column_names
            authors = batch["author"] if has_authors else pa.nulls(len(batch), pa.string())
            table = table.append_column("author", authors).append_column("cells", batch["cells"])
        yield table


def read_batches(
    path: Path,
    options: ReadOptions,
    aspects: AspectResolver,
    report: ReadReport,
    with_cells: bool = False,
) -> Iterator[pa.Table]:
    """Yield batches with only the columns present in the file, as `read_file` describes."""
    check_file(path)
    for sheet, layout in _name_shops_by_sheet(
        _infer_layouts(path, options, aspects, report), options
    ):
        report.columns |= layout.get_field_columns(aspects)
        report.unread_columns += [
            name for name in layout.get_unread_columns(aspects) if name not in report.unread_columns
        ]
        report.notes.update(layout.rejected_columns)
        yield from _convert_sheet(sheet, layout, options, aspects, report, with_cells)


def _infer_layouts(
    path: Path, options: ReadOptions, aspects: AspectResolver, report: ReadReport
) -> Iterator[tuple[Sheet, Layout]]:
    errors, has_reviews = [], False
    for sheet in open_sheets(path, options.columns, options.encoding, report):
        if not any(map(any, sheet.head)):
            continue
        check_column_count(sheet.location, max(map(len, sheet.head)))
        try:
            layout = infer_layout(sheet, options, aspects)
        except MissingColumnError as error:
            errors.append(error)
            report.notes["sheets left out, which have no column of texts"] += 1
            continue
        has_reviews = True
        yield sheet, layout
    if not has_reviews:
        raise errors[0] if errors else UserError(f"{path} is empty: it contains no reviews.")


def _name_shops_by_sheet(
    sheets: Iterator[tuple[Sheet, Layout]], options: ReadOptions
) -> Iterator[tuple[Sheet, Layout]]:
    """Where a workbook has a sheet per shop and no shop column, use each sheet's name."""

    def may_name_shop(sheet: Sheet, layout: Layout) -> bool:
        has_shop = layout.shop_name or {"shop", "shop_name"} & {*layout.fields, *options.columns}
        return not has_shop and not _GENERIC_SHEET_NAME.fullmatch(sheet.name)

    first_sheets = list(islice(sheets, 2))
    has_sheet_per_shop = len(first_sheets) == 2 and all(
        may_name_shop(*pair) for pair in first_sheets
    )
    for sheet, layout in chain(first_sheets, sheets):
        if has_sheet_per_shop and may_name_shop(sheet, layout):
            origin = "the sheet's name"
            yield sheet, replace(layout, shop_name=sheet.name.strip(), shop_name_origin=origin)
        else:
            yield sheet, layout


def _convert_sheet(
    sheet: Sheet,
    layout: Layout,
    options: ReadOptions,
    aspects: AspectResolver,
    report: ReadReport,
    with_cells: bool,
) -> Iterator[pa.Table]:
    parser = ColumnParser(sheet, layout, report)
    converter = SheetConverter(layout, parser, options.rating_scale, report)
    labels = LabelConverter(layout, parser, aspects, report)
    with_labels = options.with_labels and bool(layout.labels.indices)

    def parse_annotations(table: pa.Table) -> list[list[Annotation]]:
        return labels.parse_annotations(table) if with_labels else []

    body = sheet.read_body(layout.body)
    tables = filter(len, (_filter_data_rows(table, layout, report) for table in body))
    batches: Iterator[AnnotatedRows] = (
        group_long_rows(tables, layout, parse_annotations)
        if layout.labels.is_long
        else ((table, parse_annotations(table)) for table in tables)
    )
    for table, annotations in batches:
        reviews = converter.convert_batch(table)
        columns = labels.convert_annotations(table, reviews, annotations) if with_labels else {}
        if with_cells:
            names = list(map(layout.profile.get_column_name, range(layout.body.width)))
            cells = [column.combine_chunks() for column in table.columns[: len(names)]]
            columns["cells"] = pa.StructArray.from_arrays(cells, names)
        for name, column in columns.items():
            reviews = reviews.append_column(name, column)
        yield reviews


def _filter_data_rows(table: pa.Table, layout: Layout, report: ReadReport) -> pa.Table:
    """Drop empty rows, and repeated header rows such as an appending crawler writes."""

    def trim_column(index: int) -> pa.ChunkedArray:
        return pc.utf8_trim(table.column(index), '\ufeff" \t\u3000')

    def match_rows(cells: Mapping[int, str]) -> pa.ChunkedArray:
        return reduce(
            pc.and_, (pc.equal(trim_column(index), cell) for index, cell in cells.items())
        )

    text_index = layout.fields["text"][0]
    name = "".join(
        rf"\x{{{ord(character):x}}}" for character in layout.profile.names[text_index]
    )  # RE2 escapes
    blank_or_header = rf"^[\s\x{{feff}}\x{{3000}}\"]*({name})?[\s\"]*$"
    is_candidate = pc.match_substring_regex(
        table.column(text_index), blank_or_header
    ).combine_chunks()
    full_table, table = table, table.filter(is_candidate)
    if not len(table):
        return full_table
    skipped = pa.repeat(False, len(table))
    if header_cells := {index: name for index, name in enumerate(layout.profile.names) if name}:
        skipped = match_rows(header_cells).combine_chunks()
        report.add_note("repeats of the header skipped", skipped.true_count)
    if layout.body.width > 1:  # with one column, an empty row is a blank text
        empty = match_rows(dict.fromkeys(range(layout.body.width), ""))
        skipped = pc.or_(skipped, empty.combine_chunks())
    if not skipped.true_count:
        return full_table
    return full_table.filter(pc.invert(pc.replace_with_mask(is_candidate, is_candidate, skipped)))

"""Infer which columns of a sheet map to which fields, from their names and sample values."""

import re
from dataclasses import dataclass
from itertools import chain
from statistics import mode

from mtcom.errors import UserError
from mtcom.readers.headers import FIELDS, find_header, normalize_name
from mtcom.readers.labels.aspects import AspectResolver
from mtcom.readers.labels.columns import (
    LabelColumnFinder,
    LabelColumns,
    is_own_header,
)
from mtcom.readers.labels.wide_columns import is_fine_grained
from mtcom.readers.options import ReadOptions
from mtcom.readers.profile import MissingColumnError, SheetProfile, format_cells
from mtcom.readers.selection import ColumnSelector, get_option_name
from mtcom.readers.sheet import Body, Sheet

_SHOP_TITLE = re.compile(r"(?:店名|(?:店铺|门店|商家|餐厅)名称?)\s*[:：]\s*(\S.*)")
_REVIEW_FIELDS = ("text", "id", "shop", "shop_name", "author", "rating", "time", "tags", "photos")
_SCORE_FIELDS = ("scores", "score")
# The columns of mtcom's own files, which need no evidence from their values.
_FIELD_BY_OWN_COLUMN = {
    **{name: name for name in ("id", "shop_name", "text", "rating", "tags", "photos", "polarity")},
    "review_id": "id",
    "shop_id": "shop",
    "posted_at": "time",
}


@dataclass(frozen=True)
class Layout:
    """A sheet's column mapping. `fields` gives the column indices of each field that it has.

    `shop_name` comes from outside the columns, and `shop_name_origin` says from where.
    `rejected_columns` explains each column that its values disqualified.
    """

    profile: SheetProfile
    body: Body
    fields: dict[str, list[int]]
    labels: LabelColumns
    rejected_columns: list[str]
    shop_name: str | None
    shop_name_origin: str = "the title"

    def get_field_columns(self, aspects: AspectResolver) -> dict[str, list[str]]:
        """Map each stored field or aspect to the names of its source columns."""
        named_indices = [
            *(
                (get_option_name(field), index)
                for field, indices in self.fields.items()
                if field != "author"
                for index in indices
            ),
            *((aspects.resolve(name), index) for index, name in self.labels.wide.items()),
            *(("labels", index) for index in self.labels.nested),
            *self.labels.roles.items(),
        ]
        columns = {"shop_name": [self.shop_name_origin]} if self.shop_name else {}
        for name, index in sorted(named_indices, key=lambda pair: pair[1]):
            if name:
                columns.setdefault(name, []).append(self.profile.get_column_name(index))
        return columns

    def get_unread_columns(self, aspects: AspectResolver) -> list[str]:
        """Return the names of the columns that are not stored."""
        stored_names = set(chain(*self.get_field_columns(aspects).values()))
        return [name for name in self.profile.names if name and name not in stored_names]


def infer_layout(sheet: Sheet, options: ReadOptions, aspects: AspectResolver) -> Layout:
    columns = options.columns
    if unknown := sorted(columns.keys() - set(FIELDS)):
        raise UserError(f"--column {unknown[0]}: no such field. Use one of {', '.join(FIELDS)}.")
    header_index = find_header(sheet.head, columns) if sheet.has_header_row else 0
    if header_index is not None:
        start = header_index + 1
        names = [name.strip("\ufeff \t") for name in sheet.head[header_index]]
    elif columns.get("text", "").isdecimal():
        start, names = 0, [""] * mode(len(row) for row in sheet.head if row)
    else:
        raise _build_no_text_error(SheetProfile(sheet, next(filter(any, sheet.head)), 0), options)
    profile = SheetProfile(sheet, names, start)
    if is_own_header(names):
        own_columns = {field: name for name, field in _FIELD_BY_OWN_COLUMN.items() if name in names}
        columns = {**own_columns, **columns}
    selector = ColumnSelector(profile, columns, options.rating_scale)
    if not selector.select("text"):
        raise _build_no_text_error(profile, options)
    if is_fine_grained(names) and "index" in (normalized_names := list(map(normalize_name, names))):
        selector.add_candidate(normalized_names.index("index"), "id")
    labels = LabelColumnFinder(profile, selector, options, aspects).find_columns()
    fields = {}
    for field in (*_REVIEW_FIELDS, *(_SCORE_FIELDS if options.with_labels else ())):
        indices = selector.select(field)
        if indices and set(indices).isdisjoint(labels.indices):  # a long table's stars are labels
            fields[field] = indices
    titles = (
        _SHOP_TITLE.match(cell.strip()) for row in sheet.head[: header_index or 0] for cell in row
    )
    has_shop = "shop_name" in fields or "shop_name" in columns
    shop_name = next((match[1] for match in titles if match and not has_shop), None)
    # An unquoted line break ends a row at the text column, so a short row must extend past it.
    named_width = max((index + 1 for index, name in enumerate(names) if name), default=len(names))
    text_index = selector.text_index
    body = Body(
        start, len(names), min(named_width, text_index + 2), None if labels.is_long else text_index
    )
    return Layout(profile, body, fields, labels, list(selector.rejected.values()), shop_name)


def _build_no_text_error(profile: SheetProfile, options: ReadOptions) -> MissingColumnError:
    if options.columns.get("text"):
        profile.find_index("--column text", options.columns["text"])
    return MissingColumnError(
        f"{profile.location}: no header names a column of review texts. "
        f"It starts with {format_cells(profile.names)}. "
        "Name the column with --column text=NAME, or, if the file has no header, give each "
        "field's position, as in --column text=3 --column rating=2."
    )

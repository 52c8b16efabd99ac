"""Convert a sheet's string columns to reviews, inferring sheet-wide formats only once."""

from functools import cached_property, lru_cache, partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from mtcom.byte_search import contains_any
from mtcom.readers.cells import CellErrors, parse_distinct, parse_ids, parse_literal, parse_names
from mtcom.readers.column_parser import ColumnParser
from mtcom.readers.corpora.tokens import remove_token_spaces
from mtcom.readers.headers import get_score_name, normalize_name
from mtcom.readers.labels.wide_columns import is_fine_grained
from mtcom.readers.layout import Layout
from mtcom.readers.photo_lists import parse_photos
from mtcom.readers.placeholders import match_placeholders
from mtcom.readers.ratings import infer_scale, parse_named_scores, parse_rating, parse_score
from mtcom.readers.sheet import ReadReport, to_string_array
from mtcom.readers.tag_lists import parse_tags
from mtcom.readers.times import is_day_first, is_year_last, parse_times
from mtcom.records import REVIEW_SCHEMA
from mtcom.spreadsheet import unescape_cell

_TYPES = dict(zip(REVIEW_SCHEMA.names, REVIEW_SCHEMA.types, strict=True))
_TYPES["photo_bytes"] = pa.list_(pa.binary())


class SheetConverter:
    """Converts every field but the labels. The cells of mtcom's own files are read verbatim."""

    def __init__(
        self, layout: Layout, parser: ColumnParser, scale: float | None, report: ReadReport
    ) -> None:
        self._layout, self._parser, self._report = layout, parser, report
        self._fields, self._profile = layout.fields, layout.profile
        self._is_own_file = layout.labels.is_own_file
        self._explicit_scale = 5 if self._is_own_file else scale
        self._parse_scores_cached = lru_cache(maxsize=4096)(self._parse_scores_cell)

    def convert_batch(self, table: pa.Table) -> pa.Table:
        scalar_fields = [
            ("id", "review_id", self._parse_ids),
            ("shop", "shop_id", self._parse_ids),
            ("shop_name", "shop_name", self._parse_names),
            ("text", "text", self._parse_texts),
            ("rating", "rating", self._parse_ratings),
            ("time", "posted_at", self._parse_times),
            ("author", "author", self._parse_names),
        ]
        result = {
            name: parse(table, self._fields[field][0])
            for field, name, parse in scalar_fields
            if field in self._fields
        }
        if self._layout.shop_name:
            result["shop_name"] = pa.repeat(self._layout.shop_name, len(table))
        photo_indices, binary_indices = self._get_indices("photos"), self._profile.binary_columns
        list_fields = {
            "tags": [self._parse_tags(table, index) for index in self._get_indices("tags")],
            "photos": [
                parse_photos(self._parser.get_cells(table, index))
                for index in photo_indices
                if index not in binary_indices
            ],
            "photo_bytes": [
                table[f"bytes:{index}"] for index in photo_indices if index in binary_indices
            ],
            "scores": [self._parse_scores(table, index) for index in self._score_indices],
        }
        result |= {
            name: _concatenate_lists(lists, name) for name, lists in list_fields.items() if lists
        }
        return pa.table(result)

    def _get_indices(self, field: str) -> list[int]:
        return self._fields.get(field, [])

    @property
    def _score_indices(self) -> list[int]:
        return self._get_indices("scores") + self._get_indices("score")

    def _get_own_cells(self, table: pa.Table, index: int) -> pa.Array:
        """Return a column of mtcom's own file, without a CSV file's spreadsheet escapes."""
        cells = self._parser.get_cells(table, index)
        if self._profile.has_header_row and contains_any(cells, b"'\t"):
            return to_string_array(list(map(unescape_cell, cells.to_pylist())))
        return cells

    def _parse_names(self, table: pa.Table, index: int) -> pa.Array:
        if not self._is_own_file:
            return parse_names(self._parser.get_cells(table, index))
        cells = self._get_own_cells(table, index)
        return pc.if_else(pc.equal(cells, ""), None, cells)

    def _parse_ids(self, table: pa.Table, index: int) -> pa.Array:
        if self._is_own_file:
            return self._parse_names(table, index)
        reason = "ids left out, whose last digits were rounded away"
        return self._parser.parse_array(table, index, lambda cells, _: parse_ids(cells), reason)

    def _parse_texts(self, table: pa.Table, index: int) -> pa.Array:
        if self._is_own_file:
            return self._get_own_cells(table, index)
        cells, names = self._parser.get_cells(table, index), self._profile.names
        if self._layout.labels.has_quadruples:
            return to_string_array(list(map(remove_token_spaces, cells.to_pylist())))
        if self._layout.labels.has_terms:
            return cells  # the terms' offsets refer to the unchanged text
        if is_fine_grained(names) or normalize_name(names[index]) == "reviewbody":
            cells = _unescape_texts(cells)
        if contains_any(cells, b"\r"):
            cells = pc.replace_substring_regex(cells, r"\r*\n|\r", "\n")
        is_placeholder = match_placeholders(cells)
        self._report.add_note("platform placeholders, read as no text", is_placeholder.true_count)
        return pc.if_else(is_placeholder, "", cells) if is_placeholder.true_count else cells

    def _parse_ratings(self, table: pa.Table, index: int) -> pa.Array:
        self._report.rating_scale = scale = self._rating_scale

        def parse(cells: pa.Array, errors: CellErrors) -> pa.Array:
            return parse_distinct(cells, partial(parse_rating, scale=scale), pa.float64(), errors)

        return self._parser.parse_array(table, index, parse, "ratings of zero, read as none")

    @cached_property
    def _rating_scale(self) -> float:
        return self._explicit_scale or infer_scale(
            self._profile.iter_values(*self._fields["rating"])
        )

    def _parse_times(self, table: pa.Table, index: int) -> pa.Array:
        return self._parser.parse_array(
            table,
            index,
            lambda cells, errors: parse_times(cells, self._day_first, errors),
            "times left out, which name no day of a year",
        ).cast(_TYPES["posted_at"])

    @cached_property
    def _day_first(self) -> bool | None:
        index = self._fields["time"][0]
        is_ambiguous = any(map(is_year_last, self._profile.samples[index]))
        return is_day_first(self._profile.iter_values(index)) if is_ambiguous else None

    def _parse_tags(self, table: pa.Table, index: int) -> pa.Array:
        if self._is_own_file:
            return parse_distinct(
                self._parser.get_cells(table, index), _parse_own_tags, _TYPES["tags"]
            )
        reason = "tag clouds left out, which are a shop's and no review's"
        return self._parser.parse_array(table, index, lambda cells, _: parse_tags(cells), reason)

    def _parse_scores(self, table: pa.Table, index: int) -> pa.Array:
        parse_cell = partial(self._parse_scores_cached, index)
        return self._parser.parse_array(
            table,
            index,
            lambda cells, _: parse_distinct(cells, parse_cell, _TYPES["scores"]),
            "sub-scores left out, which are not in half stars",
        )

    def _parse_scores_cell(self, index: int, cell: str) -> list[dict[str, object]] | None:
        scores = {
            name: parse_score(score, self._score_scale)
            for name, score in self._split_scores(index, cell)
        }
        return [{"name": name, "rating": score} for name, score in scores.items() if score] or None

    def _split_scores(self, index: int, cell: str) -> list[tuple[str, str]]:
        """Return `cell`'s (name, score) pairs. A single-score column is named by its header."""
        if index in self._layout.labels.aspect_score_indices:
            return [(self._profile.names[index], cell)]
        if index in self._get_indices("score"):
            return [(get_score_name(self._profile.names[index]), cell)]
        return [
            (get_score_name(name) if name.isascii() else name, score)
            for name, score in parse_named_scores(cell)
        ]

    @cached_property
    def _score_scale(self) -> float:
        return self._explicit_scale or infer_scale(
            score
            for index in self._score_indices
            for cell in self._profile.iter_values(index)
            for _, score in self._split_scores(index, cell)
        )


def _unescape_texts(texts: pa.Array) -> pa.Array:
    """Unescape ASAP's line breaks, and strip the extra quotes around AI Challenger's texts."""
    texts = pc.replace_substring_regex(texts, r"(\\{1,2}r)?\\{1,2}n|\\{1,2}r", "\n")
    return pc.replace_substring_regex(texts, r'(?s)^"(.*)"$', r"\1")


def _parse_own_tags(cell: str) -> list[str]:
    tags = parse_literal(cell)
    return sorted(set(map(str, filter(None, tags)))) if isinstance(tags, list) else [cell]


def _concatenate_lists(columns: list[pa.Array], name: str) -> pa.Array:
    """Concatenate the lists in `columns` row by row. Tags are sorted, and strings deduplicated."""
    if len(columns) == 1:
        return columns[0]
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    lists = [list(chain.from_iterable(filter(None, row))) for row in rows]
    if name == "tags":
        lists = [sorted(set(tags)) for tags in lists]
    elif name == "photos":
        lists = [list(dict.fromkeys(photos)) for photos in lists]
    return pa.array(lists, _TYPES[name])

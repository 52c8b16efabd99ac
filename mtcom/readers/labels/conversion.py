"""Convert a sheet's label columns to the columns `labels`, `spans` and `spans_complete`."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import chain
from typing import Any

import pyarrow as pa

from mtcom.errors import UserError
from mtcom.readers.cells import InvalidCellError, normalize_integer, parse_names
from mtcom.readers.column_parser import ColumnParser
from mtcom.readers.labels.annotations import (
    IMPLICIT_TERM,
    Annotation,
    AnnotationConverter,
    to_list_array,
)
from mtcom.readers.labels.aspects import AspectResolver
from mtcom.readers.labels.nested import parse_annotations
from mtcom.readers.labels.values import (
    ASPECT_CODES,
    BINARY_CODES,
    SIGN_CODES,
    STAR_CODES,
    Codes,
    LabelValue,
    infer_aspect_codes,
    normalize_code,
    parse_label,
    parse_source,
)
from mtcom.readers.labels.wide_columns import is_fine_grained
from mtcom.readers.layout import Layout
from mtcom.readers.sheet import ReadReport
from mtcom.records import GENERAL, REVIEW_SCHEMA, Source, get_star_polarity, round_to_stars

_MAX_CONTRADICTED_FRACTION = 0.4  # an unrelated binary column contradicts half of the ratings
_EXPECTED_OVERALL = (
    "positive, neutral or negative; 1, 0 or -1; or only 1 and 0. Skip the column with "
    "--column polarity=, or name it with --column rating=NAME if it contains star ratings"
)
_EXPECTED_ASPECT = (
    "positive, neutral, negative or not mentioned; 1, 0, -1 and -2, with at least one -1 or -2; "
    "or stars from 1 to 5, with at least one 4 or 5. Write the labels as words, or skip the "
    "column with "
)


class LabelConverter:
    def __init__(
        self, layout: Layout, parser: ColumnParser, aspects: AspectResolver, report: ReadReport
    ) -> None:
        self._profile, self._columns = layout.profile, layout.labels
        self._parser, self._aspects, self._report = parser, aspects, report
        self._converter = AnnotationConverter(aspects, report.notes)
        self._compared_count = self._contradicted_count = 0

    def parse_annotations(self, table: pa.Table) -> list[list[Annotation]]:
        """Return the annotations in each row of `table`."""
        roles = self._columns.roles
        sources = self._parse_sources(table)
        columns = [self._parse_nested_column(table, index) for index in self._columns.nested]
        wide_columns = dict(self._columns.wide)
        if self._columns.is_long:
            columns.append(self._parse_long_columns(table, sources))
        elif "polarity" in roles:
            wide_columns[roles["polarity"]] = GENERAL
        for index, category in wide_columns.items():
            values = self._parser.parse_objects(table, index, self._get_label_parser(index))
            columns.append(
                [
                    [Annotation(category, value[0], value[1], source)] if value and source else None
                    for value, source in zip(values, sources, strict=True)
                ]
            )
        return [list(chain.from_iterable(filter(None, row))) for row in zip(*columns, strict=True)]

    def convert_annotations(
        self, table: pa.Table, reviews: pa.Table, annotations: list[list[Annotation]]
    ) -> dict[str, pa.Array]:
        """Return the label columns of `reviews`, which were converted from the rows of `table`."""
        columns = self._columns
        if "polarity" in columns.roles and not columns.is_long and "rating" in reviews.column_names:
            self._check_against_ratings(annotations, reviews["rating"].to_pylist())
        labels = map(self._converter.build_labels, annotations)
        result = {"labels": to_list_array(labels, REVIEW_SCHEMA.field("labels").type)}
        if columns.has_terms:
            spans = map(self._converter.build_spans, reviews["text"].to_pylist(), annotations)
            result["spans"] = to_list_array(spans, REVIEW_SCHEMA.field("spans").type)
            flags = self._parse_role(table, "spans_complete", _parse_flag)
            result["spans_complete"] = pa.array([flag or not columns.has_sources for flag in flags])
        if "disputed" in self._profile.names and columns.has_sources:
            disputed = parse_names(
                table.column(self._profile.names.index("disputed")).combine_chunks()
            )
            reason = "reviews with disputed aspects, which have no label"
            self._report.add_note(reason, len(disputed) - disputed.null_count)
        return result

    def _parse_role(self, table: pa.Table, role: str, parse: Callable[[str], Any]) -> list[Any]:
        if role not in self._columns.roles:
            return [None] * len(table)
        return self._parser.parse_objects(table, self._columns.roles[role], parse)

    def _parse_sources(self, table: pa.Table) -> list[Source | None]:
        """Return each row's label source. A blank cell of a source column is not gold."""
        if "source" not in self._columns.roles:
            return ["corpus"] * len(table)
        sources = self._parse_role(table, "source", parse_source)
        self._report.add_note(
            "rows without a label source, whose labels are skipped", sources.count(None)
        )
        return sources

    def _parse_nested_column(self, table: pa.Table, index: int) -> list[Any]:
        rows = self._parser.parse_objects(table, index, parse_annotations)
        if not self._columns.has_quadruples:
            categories = {
                annotation.category
                for annotation in chain.from_iterable(filter(None, rows))
                if annotation.category and annotation.end is None and annotation.term is None
            }
            self._aspects.require_aspects(categories, self._profile.location)
        return rows

    def _parse_long_columns(self, table: pa.Table, sources: list[Any]) -> list[Any]:
        roles = self._columns.roles
        categories = self._parse_role(table, "aspect", str.strip)
        if "aspect" in roles and "term" not in roles:
            name = self._profile.get_column_name(roles["aspect"])
            fix = f" If the column contains terms of the text, use --column term={name}."
            self._aspects.require_aspects(filter(None, categories), self._profile.location, fix)
        default_term = IMPLICIT_TERM if "term" in roles else None
        rows = zip(
            categories,
            self._parse_role(table, "polarity", self._get_label_parser(roles.get("polarity"))),
            self._parse_role(table, "stars", self._get_label_parser(roles.get("stars"))),
            sources,
            self._parse_role(table, "term", str.strip),
            self._parse_role(table, "start", _parse_offset),
            strict=True,
        )
        annotations: list[list[Annotation] | None] = []
        for category, polarity_value, star_value, source, term, start in rows:
            if (value := polarity_value or star_value) and (category or term) and source:
                if star_value and star_value[0] == value[0]:
                    value = star_value
                elif star_value:
                    self._report.add_note("stars left out, which contradict their polarity", 1)
                polarity, stars = value
                annotations.append(
                    [Annotation(category, polarity, stars, source, term or default_term, start)]
                )
            else:
                annotations.append(None)
                if source and (value or category or term):
                    self._report.add_note("labels skipped, which lack an aspect or a polarity", 1)
        return annotations

    def _get_label_parser(self, index: int | None) -> Callable[[str], LabelValue]:
        roles = self._columns.roles
        if index in self._columns.wide:
            fix = f"--label {self._columns.wide[index]}="
            return partial(self._parse_label, lambda: self._aspect_codes, _EXPECTED_ASPECT + fix)
        if index == roles.get("stars"):
            return partial(self._parse_label, lambda: STAR_CODES, "stars from 1 to 5. Fix the cell")
        if self._columns.is_long:
            fix = "--column polarity="
            return partial(self._parse_label, lambda: self._aspect_codes, _EXPECTED_ASPECT + fix)
        return partial(self._parse_label, lambda: self._overall_codes, _EXPECTED_OVERALL)

    @staticmethod
    def _parse_label(get_codes: Callable[[], Codes], expected: str, cell: str) -> LabelValue:
        """Infer the codes, which may reread the sheet, only if `cell` has a digit."""
        return parse_label(cell, get_codes() if any(map(str.isdigit, cell)) else {}, expected)

    @cached_property
    def _aspect_codes(self) -> Codes:
        columns = self._columns
        indices = (
            [columns.roles["polarity"]] if columns.is_long and "polarity" in columns.roles else []
        )
        codes = infer_aspect_codes(self._profile.iter_values(*columns.wide, *indices))
        return codes or (ASPECT_CODES if is_fine_grained(self._profile.names) else {})

    @cached_property
    def _overall_codes(self) -> Codes:
        cells = self._profile.iter_values(self._columns.roles["polarity"])
        return SIGN_CODES if "-1" in map(normalize_code, cells) else BINARY_CODES

    def _check_against_ratings(
        self, annotations: list[list[Annotation]], ratings: list[float | None]
    ) -> None:
        """Reject a `polarity` column that is inverted, or that encodes something else."""
        for row, rating in zip(annotations, ratings, strict=True):
            if row and rating and row[-1].category == GENERAL:
                polarities = {row[-1].polarity, get_star_polarity(round_to_stars(rating))}
                self._compared_count += polarities <= {"positive", "negative"}
                self._contradicted_count += polarities == {"positive", "negative"}
        if self._contradicted_count > max(1, _MAX_CONTRADICTED_FRACTION * self._compared_count):
            name = self._profile.get_column_name(self._columns.roles["polarity"])
            raise UserError(
                f"{self._profile.location}: column {name} contradicts the stars in "
                f"{self._contradicted_count:,} of {self._compared_count:,} rows, so it is inverted "
                "or is not a polarity. Write it as positive and negative, or skip it with "
                "--column polarity=."
            )


def _parse_flag(cell: str) -> bool:
    return cell.strip().lower() in ("true", "1")


def _parse_offset(cell: str) -> int:
    if not (digits := normalize_integer(cell)).removeprefix("-").isdecimal() or len(digits) > 9:
        raise InvalidCellError(cell, "the term's offset in characters. Fix the cell")
    return int(digits)

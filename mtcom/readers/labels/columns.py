"""Find the columns of a sheet that contain labels: wide, long or nested."""

import re
from dataclasses import dataclass, field
from itertools import islice

from mtcom.readers.cells import NULL_VALUES
from mtcom.readers.headers import is_prediction_header, normalize_name
from mtcom.readers.labels.aspects import AspectResolver
from mtcom.readers.labels.nested import Item, has_term, is_quadruple, parse_items
from mtcom.readers.labels.values import (
    is_label,
)
from mtcom.readers.labels.wide_columns import find_possible_columns, find_wide_columns
from mtcom.readers.options import ReadOptions
from mtcom.readers.profile import SheetProfile
from mtcom.readers.selection import ColumnSelector
from mtcom.records import SOURCES

_OWN_HEADERS = (
    {"review_id", "labels", "spans"},
    {"id", "text", "aspect", "polarity", "stars", "source"},
)
_NESTED_HEADER = re.compile(
    "labels?|spans|annotations|aspects|aspect(?:terms|categories|sentiments)|categories|opinions"
    "|quad(?:ruple)?s?|triplets|terms|targets"
)
_ASPECT_HEADER = re.compile("aspect(?:category|name|id)?|(?:评价)?方面(?:类别)?")
_POSSIBLE_ASPECT_HEADER = re.compile(
    "category|subject|topic|attribute|(?:评价)?(?:类别|维度|属性|主题)"
)
_TERM_HEADER = re.compile("(?:aspect)?(?:term|word)|target|span|entity|评价对象|(?:方面|属性)词")


@dataclass
class LabelColumns:
    """The indices of a sheet's label columns.

    `wide` maps a column to the aspect name that it labels, and `nested` columns list annotations.
    `roles` has the columns `polarity`, `source` and `spans_complete`, and in a long table, which
    has a row per annotation, `aspect`, `term`, `start` and `stars`.
    """

    wide: dict[int, str] = field(default_factory=dict)
    nested: list[int] = field(default_factory=list)
    roles: dict[str, int] = field(default_factory=dict)
    has_terms: bool = False
    has_quadruples: bool = False  # whose texts are tokenised, and may have any domain's aspects
    has_sources: bool = False
    is_own_file: bool = False  # written by mtcom
    aspect_score_indices: list[int] = field(default_factory=list)  # sub-scores named by an aspect

    @property
    def is_long(self) -> bool:
        return "aspect" in self.roles or "term" in self.roles

    @property
    def indices(self) -> list[int]:
        return [*self.wide, *self.nested, *self.roles.values()]


def is_own_header(names: list[str]) -> bool:
    """Whether `names` is the header of a table that mtcom writes."""
    return any(header.issubset(names) for header in _OWN_HEADERS)


class LabelColumnFinder:
    """Reserves the label columns in `selector`, so that no review field takes them."""

    def __init__(
        self,
        profile: SheetProfile,
        selector: ColumnSelector,
        options: ReadOptions,
        aspects: AspectResolver,
    ) -> None:
        self._profile, self._selector = profile, selector
        self._options, self._aspects = options, aspects
        self._names = list(map(normalize_name, profile.names))
        self._columns = LabelColumns()

    def find_columns(self) -> LabelColumns:
        columns = self._columns
        columns.is_own_file = is_own_header(self._profile.names)
        omitted_aspects = self._find_explicit_columns()
        self._find_nested_columns()
        if columns.has_sources:  # the other label columns only repeat the nested ones
            self._selector.reserve(self._find_headers("stars"))
            self._selector.reserve(
                list(find_possible_columns(self._profile, self._selector.free_indices))
            )
            self._add_role("spans_complete", self._find_headers("spanscomplete"))
            return columns
        self._add_role("polarity", self._selector.select("polarity"))
        self._find_long_columns()
        if self._options.with_labels and not columns.is_long:
            wide, score_indices = find_wide_columns(
                self._profile, self._selector.free_indices, self._aspects
            )
            self._selector.add_score_columns(score_indices)
            columns.aspect_score_indices = score_indices if self._aspects.taxonomy_path else []
            self._selector.reserve(list(wide))
            columns.wide |= {
                index: name
                for index, name in wide.items()
                if (self._aspects.resolve(name) or name) not in omitted_aspects
            }
        if columns.wide or "polarity" in columns.roles:
            self._find_source_column()
        return columns

    def _find_explicit_columns(self) -> set[str]:
        """Add the columns of `--label`, and return the aspects that are not to be detected."""
        label_columns = self._options.label_columns
        for aspect, name in label_columns.items():
            if name:
                self._aspects.require_aspects([aspect], f"--label {aspect}={name}")
                self._columns.wide[self._profile.find_index(f"--label {aspect}", name)] = aspect
        self._selector.reserve(list(self._columns.wide))
        return {self._aspects.resolve(aspect) or aspect for aspect in label_columns}

    def _find_headers(self, pattern: str | re.Pattern[str]) -> list[int]:
        return [
            index
            for index in self._selector.free_indices
            if re.fullmatch(pattern, self._names[index])
            and not is_prediction_header(self._profile.names[index])
        ]

    def _add_role(self, role: str, indices: list[int]) -> None:
        if indices:
            self._columns.roles[role] = indices[0]
            self._selector.reserve(indices[:1])

    def _find_nested_columns(self) -> None:
        columns = self._columns
        is_own_file = columns.is_own_file
        for index in self._find_headers(_NESTED_HEADER):
            items = self._sample_items(index)
            if items or (is_own_file and self._names[index] in ("labels", "spans")):
                columns.nested.append(index)
                columns.has_terms |= any(map(has_term, items)) or is_own_file
                columns.has_quadruples |= any(map(is_quadruple, items))
                columns.has_sources |= is_own_file or any(
                    item.keys() & {"source", "confidence", "probability"} for item in items
                )
        self._selector.reserve(columns.nested)

    def _sample_items(self, index: int) -> list[Item]:
        """Return the annotation objects in the first non-empty cells of column `index`."""
        values = self._profile.samples[index] or self._profile.iter_values(index)
        cells = islice((cell for cell in values if cell.strip() not in NULL_VALUES), 50)
        return [item for cell in cells for item in parse_items(cell) or ()]

    def _find_source_column(self) -> None:
        indices = [
            index
            for index in self._find_headers("(?:label)?source")
            if self._profile.matches_most(index, lambda cell: cell.strip().lower() in SOURCES)
        ]
        self._add_role("source", indices)
        self._columns.has_sources = bool(indices)

    def _find_long_columns(self) -> None:
        profile, selector, roles = self._profile, self._selector, self._columns.roles
        aspect_indices = selector.select("aspect")
        if "aspect" not in self._options.columns:
            aspect_indices = self._find_headers(_ASPECT_HEADER)
        if aspect_indices and "polarity" not in roles and "polarity" not in self._options.columns:
            self._add_role("stars", selector.select("rating"))
        if not roles:
            return
        if not aspect_indices and "aspect" not in self._options.columns:
            aspect_indices = [
                index
                for index in self._find_headers(_POSSIBLE_ASPECT_HEADER)
                if profile.matches_most(index, self._aspects.resolve)
            ]
        self._add_role("aspect", aspect_indices)
        term_indices = selector.select("term")
        if "term" not in self._options.columns:
            term_indices = list(filter(self._contains_terms, self._find_headers(_TERM_HEADER)))
        self._add_role("term", term_indices)
        if term_indices:
            self._columns.has_terms = True
            self._add_role("start", self._find_headers("from|start"))
        if "aspect" in roles and "stars" not in roles:
            self._find_source_column()
            self._add_role("stars", list(filter(self._is_label_stars, self._find_headers("stars"))))

    def _contains_terms(self, index: int) -> bool:
        text_index = self._selector.text_index
        is_found = [
            row[index].strip().lower() in row[text_index].lower()
            for row in self._profile.rows
            if row[index]
        ]
        return 2 * sum(is_found) > len(is_found) and not self._profile.matches_most(index, is_label)

    def _is_label_stars(self, index: int) -> bool:
        """Whether a long table's `stars` column belongs to the label, and not to the review."""
        texts = {row[self._selector.text_index] for row in self._profile.rows}
        pairs = {(row[self._selector.text_index], row[index]) for row in self._profile.rows}
        return self._columns.has_sources or "rating" in self._names or len(pairs) > 1.2 * len(texts)

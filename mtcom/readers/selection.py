"""Choose each field's columns among the candidates, by header and by values."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial

from mtcom.errors import UserError
from mtcom.readers.classification import (
    Candidate,
    classify_column,
    contains_half_stars,
    has_valid_values,
    try_parse_rating,
    try_parse_time,
)
from mtcom.readers.headers import WEAK_RANK, is_publication_header, is_review_header
from mtcom.readers.profile import SheetProfile
from mtcom.readers.provenance import ColumnProvenance
from mtcom.readers.ratings import infer_scale

_DAY_MS = 86_400_000
_MIN_AGREEING_FRACTION = 0.8


def get_option_name(field: str) -> str:
    return "scores" if field == "score" else field


class ColumnSelector:
    """`rejected` maps each column that its values disqualify to the reason, for the report."""

    def __init__(self, profile: SheetProfile, columns: Mapping[str, str], scale: float | None):
        self._profile, self._columns, self._scale = profile, columns, scale
        self._selected = {
            field: [profile.find_index(f"--column {field}", name)]
            for field, name in columns.items()
            if name
        }
        self.free_indices = list(range(len(profile.names)))
        self.reserve([index for (index,) in self._selected.values()])
        self._candidates = {
            index: candidate
            for index in self.free_indices
            if (candidate := classify_column(profile, index, scale))
        }
        self.rejected: dict[int, str] = {}

    @property
    def text_index(self) -> int:
        return self.select("text")[0]

    def reserve(self, indices: list[int]) -> None:
        """Exclude the columns `indices` from every later selection."""
        self.free_indices = [index for index in self.free_indices if index not in indices]

    def add_candidate(self, index: int, field: str) -> None:
        self._candidates.setdefault(index, Candidate(field, WEAK_RANK))

    def add_score_columns(self, indices: list[int]) -> None:
        for index in indices:
            if contains_half_stars(self._profile.samples[index]):
                self.add_candidate(index, "score")

    def select(self, field: str) -> list[int]:
        """Return the indices of `field`'s columns, and reserve them."""
        if field not in self._selected:
            indices = [
                index
                for index in self.free_indices
                if index in self._candidates
                and self._candidates[index].field == field
                and get_option_name(field) not in self._columns
            ]
            self._selected[field] = self._choose_columns(field, indices) if indices else []
            self.reserve(self._selected[field])
        return self._selected[field]

    @cached_property
    def _provenance(self) -> ColumnProvenance:
        shop_index = next(iter(self.select("shop") or self.select("shop_name")), None)
        author_index = next(iter(self.select("author")), None)
        return ColumnProvenance(self._profile, self.text_index, shop_index, author_index)

    def _choose_columns(self, field: str, indices: list[int]) -> list[int]:
        match field:
            case "tags":
                return indices
            case "photos":
                return self._choose_photos(indices)
            case "score":
                return self._reject_shop_averages(indices, "scores")
            case "id":
                indices = [index for index in indices if not self._is_shop_id(index)]
        samples = self._profile.samples
        most_values = max((len(samples[index]) for index in indices), default=0)
        indices = _prefer(indices, lambda index: 10 * len(samples[index]) > most_values)
        if field in ("rating", "time"):
            indices = self._narrow_by_values(field, indices)
        else:
            best_rank = min((self._candidates[index].rank for index in indices), default=0)
            indices = [index for index in indices if self._candidates[index].rank == best_rank]
        indices.sort(key=lambda index: self._candidates[index].rank)
        if field != "author" and not all(
            self._columns_agree(field, indices[0], index) for index in indices[1:]
        ):
            raise self._build_ambiguity_error(field, indices)
        return indices[:1]

    def _is_shop_id(self, index: int) -> bool:
        name = self._profile.names[index]
        return not is_review_header(name) and self._provenance.repeats_across_reviews(index)

    def _narrow_by_values(self, field: str, indices: list[int]) -> list[int]:
        profile, provenance = self._profile, self._provenance
        indices = _prefer(
            indices, partial(has_valid_values, profile, field=field, scale=self._scale)
        )
        indices = _prefer(indices, lambda index: is_review_header(profile.names[index]))
        if field == "rating":
            indices = _prefer(indices, lambda index: not provenance.is_constant_per_shop(index))
            indices = _prefer(indices, lambda index: contains_half_stars(profile.samples[index]))
            return self._reject_shop_averages(indices, field)
        indices = _prefer(indices, lambda index: not provenance.is_crawl_time(index, True))
        return self._reject_columns(
            indices,
            lambda index: (
                not is_publication_header(profile.names[index]) and provenance.is_crawl_time(index)
            ),
            "time",
            "is nearly the same on every row, like the time of a crawl",
        )

    def _reject_shop_averages(self, indices: list[int], field: str) -> list[int]:
        return self._reject_columns(
            indices,
            lambda index: self._provenance.is_shop_average(index, self._scale),
            field,
            "is constant for a shop, like its average",
        )

    def _choose_photos(self, indices: list[int]) -> list[int]:
        indices = self._reject_columns(
            indices,
            lambda index: not self._provenance.is_review_photo(index),
            "photos",
            "may be a shop's photo or a user's avatar",
        )
        strong_indices = [index for index in indices if self._candidates[index].rank < WEAK_RANK]
        if any(self._profile.samples[index] for index in strong_indices):
            return strong_indices  # the others are usually other sizes of the same photos
        return indices

    def _reject_columns(
        self, indices: list[int], is_rejected: Callable[[int], bool], field: str, reason: str
    ) -> list[int]:
        for index in filter(is_rejected, indices):
            name = self._profile.get_column_name(index)
            self.rejected[index] = (
                f"column left out: {name} {reason} (--column {field}={name} reads it)"
            )
        return [index for index in indices if index not in self.rejected]

    def _columns_agree(self, field: str, first_index: int, second_index: int) -> bool:
        profile = self._profile
        if profile.samples[first_index] == profile.samples[second_index]:
            return True
        if field not in ("rating", "time"):
            return False

        def parse_cells(index: int) -> list[float | None]:
            scale = self._scale or infer_scale(profile.samples[index])
            parse = try_parse_time if field == "time" else partial(try_parse_rating, scale=scale)
            return [parse(row[index]) if row[index] else None for row in profile.rows]

        tolerance = _DAY_MS if field == "time" else 0.5
        agreements = [
            abs(first - second) <= tolerance
            for first, second in zip(
                parse_cells(first_index), parse_cells(second_index), strict=True
            )
            if first and second
        ]
        return bool(agreements) and sum(agreements) >= _MIN_AGREEING_FRACTION * len(agreements)

    def _build_ambiguity_error(self, field: str, indices: list[int]) -> UserError:
        names = self._profile.names
        options = " or ".join(
            f"--column {field}={names[index] if names.count(names[index]) == 1 else index + 1}"
            for index in indices
        )
        return UserError(
            f"{self._profile.location}: several columns could be the {field}. Choose: {options}."
        )


def _prefer(indices: list[int], predicate: Callable[[int], object]) -> list[int]:
    """Return the `indices` that satisfy `predicate`, or all of them if none does."""
    return (list(filter(predicate, indices)) if len(indices) > 1 else []) or indices

"""Classify each column by its header, and check the result against its sample values."""

import re
from collections.abc import Callable
from typing import NamedTuple

from mtcom.readers.cells import InvalidCellError, normalize_integer, parse_literal
from mtcom.readers.headers import WEAK_RANK, match_field, normalize_name
from mtcom.readers.labels.values import POLARITY_BY_SIGN, parse_polarity_word
from mtcom.readers.photo_lists import looks_like_photos
from mtcom.readers.profile import SheetProfile
from mtcom.readers.ratings import (
    infer_scale,
    parse_bare_number,
    parse_named_scores,
    parse_rating,
    parse_score,
)
from mtcom.readers.times import parse_time

_VALUE_MATCH_RANK = WEAK_RANK - 1


class Candidate(NamedTuple):
    """The field that a column may contain. A lower `rank` is a more specific header."""

    field: str
    rank: int


def classify_column(profile: SheetProfile, index: int, scale: float | None) -> Candidate | None:
    if not (match := match_field(profile.names[index])):
        return None
    header_field, rank = match
    field = _confirm_field(profile, index, header_field)
    if rank >= WEAK_RANK and (
        field != header_field or not has_valid_values(profile, index, field, scale)
    ):
        return None
    return Candidate(field, rank if field == header_field else _VALUE_MATCH_RANK) if field else None


def has_valid_values(profile: SheetProfile, index: int, field: str, scale: float | None) -> bool:
    """Whether column `index` has samples, and most of them parse as `field`."""
    if field == "rating":
        scale = scale or infer_scale(profile.samples[index])
        return profile.matches_most(index, lambda cell: try_parse_rating(cell, scale) is not None)
    if field == "time":
        return profile.matches_most(index, try_parse_time)
    return bool(profile.samples[index])


def try_parse_rating(cell: str, scale: float) -> float | None:
    """Return the stars in `cell`, 0 for "not rated", or None if it is invalid."""
    try:
        return parse_rating(cell, scale) or 0
    except InvalidCellError:
        return None


def try_parse_time(cell: str) -> int | None:
    """Return the time in `cell` under either order of day and month, or None."""
    for day_first in (False, True):
        try:
            return parse_time(cell, day_first)
        except InvalidCellError:
            continue
    return None


def _confirm_field(profile: SheetProfile, index: int, field: str) -> str | None:
    """Check `field`, suggested by the header, against the samples. Return the actual field."""

    def matches_most(predicate: Callable[[str], object]) -> bool:
        return profile.matches_most(index, lambda cell: predicate(normalize_integer(cell).lower()))

    name, sample = normalize_name(profile.names[index]), profile.samples[index]
    is_ambiguous = name in ("评价", "rate")
    if (is_ambiguous or field in ("rating", "tags")) and matches_most(parse_polarity_word):
        return "polarity"
    match field:
        case "either_shop":
            is_id = re.compile(r"[\w-]*\d[\w-]*", re.ASCII).fullmatch
            return "shop" if matches_most(is_id) else "shop_name"
        case "photos" if sample and not any(map(looks_like_photos, sample)):
            return None  # a photo count
        case "score" if not contains_half_stars(sample):
            return None  # a shop-level average
        case "rating" if matches_most(
            lambda cell: not _is_rating(cell) and parse_named_scores(cell)
        ):
            return "scores"
        case "text" if is_ambiguous and matches_most(_is_rating):
            return "rating"
        case "text" if len(sample) > 1 and matches_most(
            lambda cell: cell.isdecimal() or parse_literal(cell) or re.match(r"https?://\S+$", cell)
        ):
            return None  # a shop's review count, a list of reviews, or a link to them
        case "tags" if matches_most(POLARITY_BY_SIGN.get):
            return "polarity"
        case "polarity" if matches_most(re.compile(r"-?[01][.,]\d+").fullmatch):
            return None  # a sentiment library's predicted score
        case "polarity" if name == "label" and sample and not matches_most(_is_polarity):
            return "tags"
    return field


def contains_half_stars(sample: list[str]) -> bool:
    """Whether the numbers in `sample`, apart from one in twenty, are whole or half stars."""
    scale = infer_scale(sample)
    others = {
        cell for cell in set(sample) if parse_bare_number(cell) and not parse_score(cell, scale)
    }
    return 20 * sum(cell in others for cell in sample) <= len(sample)


def _is_polarity(cell: str) -> bool:
    return parse_polarity_word(cell) is not None or cell.lstrip("+-").isdecimal()


def _is_rating(cell: str) -> bool:
    return parse_bare_number(cell) is not None or bool(try_parse_rating(cell, 5))

"""Find a wide table's label columns, one per aspect, and tell them from sub-scores."""

import re

from mtcom.readers.headers import is_prediction_header, match_field
from mtcom.readers.labels.aspects import AspectResolver, get_parent_aspect, split_category
from mtcom.readers.labels.values import (
    ASPECT_CODES,
    STAR_CODES,
    is_label,
    normalize_code,
    parse_polarity_word,
)
from mtcom.readers.profile import SheetProfile

_MIN_FINE_GRAINED_COLUMNS = 10
_NEGATIVE_CODES = frozenset({"-1", "-2"})
_LABEL_SUFFIX = re.compile(r"(?i)(?<=\w)[\s_-]*(?:label|sentiment|polarity|标签|情感|极性)$")
# Aspect ids that review sites also use for a reviewer's sub-scores.
_SITE_SCORE_NAMES = frozenset(
    ("service", "environment", "location", "value", "rooms", "cleanliness", "food", "atmosphere")
)


def is_fine_grained(names: list[str]) -> bool:
    """Whether `names` is the header of ASAP or AI Challenger."""
    columns = [name for name in names if get_parent_aspect(name) and len(split_category(name)) > 1]
    return len(columns) >= _MIN_FINE_GRAINED_COLUMNS


def find_possible_columns(profile: SheetProfile, indices: list[int]) -> dict[int, str]:
    """Return those of `indices` that may be label columns, each with its aspect name."""
    return {
        index: _LABEL_SUFFIX.sub("", name)
        for index in indices
        if (name := profile.names[index])
        and not is_prediction_header(name)
        and (match_field(name) or ("score",))[0] == "score"
        and (
            not profile.samples[index]
            or profile.matches_most(index, is_label)
            or _contains_words(profile.samples[index])
        )
    }


def find_wide_columns(
    profile: SheetProfile, indices: list[int], aspects: AspectResolver
) -> tuple[dict[int, str], list[int]]:
    """Return the label columns with their aspect names, and the sub-scores named by an aspect.

    Label columns that name no aspect are included, so that their labels are counted.
    """
    names = find_possible_columns(profile, indices)
    codes = {index: set(map(normalize_code, profile.samples[index])) for index in names}
    label_indices = {index for index in names if _contains_words(profile.samples[index])}
    if is_fine_grained(profile.names):
        label_indices |= {index for index in names if get_parent_aspect(names[index])}
    named_indices = [
        index
        for index, name in names.items()
        # Test the cheap conditions first: `resolve` loads the taxonomy.
        if (index in label_indices or aspects.taxonomy_path or get_parent_aspect(name))
        and aspects.resolve(name)
    ]
    exact_indices = [index for index in named_indices if aspects.find_exact_aspect(names[index])]
    all_codes = set().union(*(codes[index] for index in named_indices))
    numbers = all_codes & {*STAR_CODES, *ASPECT_CODES}
    has_codes = (
        numbers <= ASPECT_CODES.keys()
        and (len(numbers) > 1 or "-2" in numbers)
        and bool(exact_indices or (len(named_indices) > 1 and numbers & _NEGATIVE_CODES))
    )
    score_indices = []
    if has_codes or label_indices.intersection(named_indices):
        label_indices |= {index for index in named_indices if codes[index] <= ASPECT_CODES.keys()}
        label_indices |= {
            index
            for index in names
            if codes[index] & _NEGATIVE_CODES and (has_codes or index in exact_indices)
        }
        label_indices |= {index for index in exact_indices if not match_field(profile.names[index])}
    elif any(codes[index] for index in exact_indices):  # only stars
        headers = [profile.names[index] for index in exact_indices]
        are_ids = all(aspects.find_exact_aspect(name) == name for name in headers)
        if are_ids and not _SITE_SCORE_NAMES.issuperset(headers):
            label_indices.update(exact_indices)
        elif len(exact_indices) > 1:
            score_indices = exact_indices
    return {index: names[index] for index in sorted(label_indices)}, score_indices


def _contains_words(sample: list[str]) -> bool:
    """Whether over a tenth of `sample` is polarity words. 中 alone may be a size."""
    words = [
        cell for cell in sample if len(cell) < 20 and cell != "中" and parse_polarity_word(cell)
    ]
    return 10 * len(words) > len(sample)

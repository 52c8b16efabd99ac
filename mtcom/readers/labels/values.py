"""Parse a label that is written as a word, as stars or as a numeric code."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from mtcom.readers.cells import InvalidCellError, normalize_cell, normalize_integer
from mtcom.readers.labels.annotations import AnnotatedPolarity
from mtcom.readers.ratings import parse_bare_number, parse_rating
from mtcom.records import SOURCES, Polarity, Source, get_star_polarity, round_to_stars

LabelValue = tuple[AnnotatedPolarity, int | None]
"""A polarity, and its stars if it has any."""

Codes = Mapping[str, LabelValue]

_WORDS_BY_POLARITY: dict[AnnotatedPolarity, str] = {
    "negative": "negative neg 负面 負面 负向 消极 差评 负",
    "neutral": "neutral neu 中性 中立 中评 中",
    "positive": "positive pos 正面 正向 积极 好评 正",
    "not_mentioned": "notmentioned unmentioned absent 未提及 未提到 没有提到 未涉及",
    "conflict": "conflict mixed 冲突",
}
_POLARITY_BY_WORD = {
    word: polarity for polarity, words in _WORDS_BY_POLARITY.items() for word in words.split()
}
POLARITY_BY_SIGN: dict[str, Polarity] = {"-1": "negative", "0": "neutral", "1": "positive"}
POLARITY_BY_INDEX: dict[str, Polarity] = {"0": "negative", "1": "neutral", "2": "positive"}

SIGN_CODES: Codes = {code: (polarity, None) for code, polarity in POLARITY_BY_SIGN.items()}
ASPECT_CODES: Codes = {**SIGN_CODES, "-2": ("not_mentioned", None)}
BINARY_CODES: Codes = {"0": ("negative", None), "1": ("positive", None)}


def _convert_rating(rating: float) -> LabelValue:
    return get_star_polarity(round_to_stars(rating)), round_to_stars(rating)


STAR_CODES: Codes = {f"{halves / 2:g}": _convert_rating(halves / 2) for halves in range(1, 11)}


def normalize_code(cell: str) -> str:
    return normalize_integer(cell).removeprefix("+").replace("\u2212", "-")


@lru_cache(maxsize=256)
def parse_polarity_word(cell: str) -> AnnotatedPolarity | None:
    return _POLARITY_BY_WORD.get(re.sub(r"[\s_.。-]", "", normalize_cell(cell)).lower())


def is_label(cell: str) -> bool:
    """Whether `cell` is a label under any coding."""
    try:
        return parse_label(cell, {**STAR_CODES, **ASPECT_CODES}, "") is not None
    except InvalidCellError:
        return False


def parse_label(cell: str, codes: Codes, expected: str) -> LabelValue:
    """Parse a word, one of `codes`, or stars with a unit. `expected` is the error's message."""
    code = normalize_code(cell)
    if polarity := parse_polarity_word(code):
        return polarity, None
    if code in codes:
        return codes[code]
    is_number = parse_bare_number(code.removeprefix("-")) is not None
    if not is_number and re.search("星|star|★", code) and (rating := parse_rating(code, 5)):
        return _convert_rating(rating)
    raise InvalidCellError(cell, expected, is_systematic=is_number)


def infer_aspect_codes(cells: Iterable[str]) -> Codes:
    """Infer what the numbers in `cells` mean. The result is empty if they are ambiguous.

    1 and 0 may be polarities or mentions, and 0, 1, 2 or 1, 2, 3 may be classes in any order.
    """
    small_codes = set()
    for code in map(normalize_code, cells):
        if code in ("-1", "-2"):
            return ASPECT_CODES
        if code in ("0", "1", "2", "3"):
            small_codes.add(code)
        elif code in STAR_CODES:
            return STAR_CODES
    if small_codes == {"1"}:
        return ASPECT_CODES
    return STAR_CODES if small_codes in ({"3"}, {"2", "3"}) else {}


def parse_source(cell: str) -> Source:
    for source in SOURCES:
        if source == cell.strip().lower():
            return source
    raise InvalidCellError(cell, f"one of the sources {', '.join(SOURCES)}. Fix the cell")

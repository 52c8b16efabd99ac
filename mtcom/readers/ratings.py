"""Parse star ratings and sub-scores."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from statistics import mode
from typing import Any

from mtcom.readers.cells import InvalidCellError, get_item_name, normalize_cell, parse_literal

_NUMBER = r"\d+(?:[.,]\d+)?"
_NUMERALS = {"半": 0.5, "一": 1, "二": 2, "两": 2, "三": 3, "四": 4, "五": 5}
_SCORE_WORDS = {
    "很差": 1,
    "非常差": 1,
    "差": 2,
    "较差": 2,
    "一般": 3,
    "好": 4,
    "满意": 4,
    "很好": 4,
}
_SCORE_WORDS |= {"非常好": 5, "很棒": 5, "超赞": 5}
_NAMED_SCORE = re.compile(
    rf"([^\W\d_]{{1,30}}?)\s*+[:=]?\s*+"
    rf"({_NUMBER}星?|(?:{'|'.join(_SCORE_WORDS)})(?![^\W\d]{{0,30}}+\s*[:=]))分?"
)
_TENTHS_CLASS = re.compile(r"(?:sml-str|irr-star|mid-str|allstar|bubble_)(\d\d?)(?!\d)")
_STAR_CLASS = re.compile(r"(?:stars?|rating|rank)[_-]?(\d\d?)(?:[_-](5))?(?![\d.])")
_SCALE_VOTES = 9


def parse_bare_number(cell: str) -> float | None:
    """Parse a rating with no explicit scale, such as 5, 4.5, 50 or 5分, else return None."""
    match = re.fullmatch(rf"({_NUMBER}(?:[eE][-+]0\d)?)\s*分?", normalize_cell(cell))
    return float(match[1].replace(",", ".")) if match else None


def _parse_unscaled_number(text: str) -> float | None:
    """Parse a bare number, or the one in a CSS class such as `s-star5` or `a-star-4-5`."""
    if (number := parse_bare_number(text)) is not None or _TENTHS_CLASS.search(text):
        return number
    match = _STAR_CLASS.search(text)
    return int(match[1]) + 0.5 * bool(match[2]) if match else None


def infer_scale(cells: Iterable[str]) -> int:
    """Infer the scale (5 or 50) from the first unambiguous numbers. 0, 5 and 10 are ambiguous."""
    values = (
        value for value in map(_parse_unscaled_number, cells) if value and value not in (5, 10)
    )
    return mode([50 if 10 < value <= 100 else 5 for value in islice(values, _SCALE_VOTES)] or [5])


def parse_rating(cell: str, scale: float) -> float | None:
    """Return stars in [0.5, 5], or None for zero, which sites use for "not rated"."""
    text = normalize_cell(cell).lower().replace("\ufe0f", "")
    if (number := _parse_unscaled_number(text)) is not None:
        stars = number * 5 / scale
        if stars > 5 or 0 < stars < 0.5 or (scale == 50 and number % 5):
            raise InvalidCellError(
                cell,
                f"a rating out of {scale:g}, like the others. Fix the cell, or give the highest "
                "possible rating with --rating-scale",
                is_systematic=number <= 100,
            )
    elif match := _TENTHS_CLASS.search(text):
        stars = int(match[1]) / 10
    elif match := re.fullmatch(rf"({_NUMBER})\s*(?:颗?星级?|stars?(?: rating)?|★|⭐)", text):
        stars = float(match[1].replace(",", "."))
    elif match := re.fullmatch(
        r"(?:rated )?(\d+\.?\d*)\s*(?:/|out of|of)\s*(5|10)(?:\.0)?(?: stars| bubbles)?,?", text
    ):
        stars = float(match[1]) * 5 / int(match[2])
    elif match := re.fullmatch("([半一二两三四五])颗?星级?(半?)", text):
        stars = _NUMERALS[match[1]] + _NUMERALS.get(match[2], 0)
    elif re.fullmatch("[★⭐☆ ]+", text):
        stars = text.count("★") + text.count("⭐")
    else:
        stars = -1
    if stars and not 0.5 <= stars <= 5:
        raise InvalidCellError(
            cell,
            "stars such as 5, 4.5, 50, 5星, ★★★★ or sml-str50. Fix the cell, or name the right "
            "column with --column rating=NAME",
        )
    return stars or None


def parse_score(cell: str, scale: float) -> float | None:
    """Return a sub-score in half stars, or None. A finer value is a shop-level average."""
    with suppress(InvalidCellError):
        score = _SCORE_WORDS.get(cell.strip()) or parse_rating(cell, scale)
        if score and score * 2 % 1 == 0:
            return score
    return None


def parse_named_scores(cell: str) -> list[tuple[str, str]]:
    """Parse the (name, score) pairs in `口味:5.0,环境:4.5` or in its JSON equivalent."""
    value = parse_literal(cell)
    if isinstance(value, dict):
        return [(str(name).strip(), str(score)) for name, score in value.items()]
    if isinstance(value, list):
        pairs = [
            _format_named_score(item) if isinstance(item, dict) else str(item) for item in value
        ]
        cell = " ".join(pairs)
    return _NAMED_SCORE.findall(normalize_cell(cell))


def _format_named_score(item: dict[str, Any]) -> str:
    score = next((item[key] for key in ("rating", "score", "star", "value") if key in item), "")
    return f"{get_item_name(item)}:{score}"

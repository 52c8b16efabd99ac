"""Parse a cell that lists a review's annotations: mtcom's labels and spans, or quadruples."""

from collections.abc import Iterator
from typing import Any

from mtcom.readers.cells import InvalidCellError, normalize_integer, parse_literal
from mtcom.readers.labels.annotations import IMPLICIT_TERM, Annotation
from mtcom.readers.labels.values import SIGN_CODES, parse_label, parse_polarity_word, parse_source
from mtcom.records import get_star_polarity

Item = dict[str, Any]

_POLARITY_KEYS = ("polarity", "sentiment")
_TERM_KEYS = ("term", "target", "aspect_term")
_CATEGORY_KEYS = ("category", "aspect_category")
_QUADRUPLE_KEYS = {*_CATEGORY_KEYS, "opinion", "opinion_term"}  # beside which `aspect` is a term
_MODEL_KEYS = {"confidence", "probability"}
_EXPECTED = (
    'a list such as [{"aspect": "service", "polarity": "negative"}], with positive, neutral, '
    "negative or not_mentioned, and stars from 1 to 5 that agree with it. Fix the cell"
)


def parse_items(cell: str) -> list[Item] | None:
    """Return the annotation objects in `cell`, or None if it contains something else."""
    value = parse_literal(cell)
    if isinstance(value, dict) and not any(key in value for key in _POLARITY_KEYS):
        if not all(isinstance(word, str) and parse_polarity_word(word) for word in value.values()):
            return None
        return [{"aspect": aspect, "polarity": word} for aspect, word in value.items()]
    items: list[Any] = value if isinstance(value, list) else [value]
    for item in items:
        if not isinstance(item, dict) or ("polarity" not in item and "sentiment" not in item):
            return None
    return items


def is_quadruple(item: Item) -> bool:
    return not _QUADRUPLE_KEYS.isdisjoint(item)


def has_term(item: Item) -> bool:
    return "end" in item or _get_term(item) is not None


def parse_annotations(cell: str) -> list[Annotation]:
    items = parse_items(cell)
    if items is None:
        raise InvalidCellError(cell, _EXPECTED)
    try:
        return list(map(_parse_item, items))
    except InvalidCellError as error:
        raise InvalidCellError(cell, str(error)) from error


def _parse_item(item: Item) -> Annotation:
    word = str(item["polarity"] if "polarity" in item else item["sentiment"])
    # Of the numeric codes, only -1 has the same meaning in every coding.
    polarity = (
        parse_polarity_word(word) or parse_label(word, {"-1": SIGN_CODES["-1"]}, _EXPECTED)[0]
    )
    stars = _parse_integer(item.get("stars"))
    if stars is not None and not (1 <= stars <= 5 and get_star_polarity(stars) == polarity):
        raise InvalidCellError(word, _EXPECTED)
    default_source = "corpus" if _MODEL_KEYS.isdisjoint(item) else "model"
    source = parse_source(str(item.get("source") or default_source))
    if item.keys() <= {"aspect", "stars", "polarity", "source"} and item.get("aspect"):
        return Annotation(str(item["aspect"]), polarity, stars, source)
    term = _get_term(item)
    category = next(
        _iter_strings(item, _CATEGORY_KEYS if is_quadruple(item) else ("aspect",)), None
    )
    end = _parse_integer(item.get("end")) if term is None else None
    if category == IMPLICIT_TERM:
        category = None
    if category is None and term is None and end is None:
        raise InvalidCellError(word, _EXPECTED)
    return Annotation(
        category,
        polarity,
        stars,
        source,
        term=term,
        start=_parse_integer(item.get("start", item.get("from"))),
        end=end,
        opinion=next(_iter_strings(item, ("opinion", "opinion_term")), None),
        gives_label=end is None,
    )


def _get_term(item: Item) -> str | None:
    keys = (*_TERM_KEYS, "aspect") if is_quadruple(item) else _TERM_KEYS
    if not any(key in item for key in keys):
        return None
    return next(_iter_strings(item, keys), IMPLICIT_TERM)


def _iter_strings(item: Item, keys: tuple[str, ...]) -> Iterator[str]:
    return (item[key] for key in keys if isinstance(item.get(key), str) and item[key].strip())


def _parse_integer(value: object) -> int | None:
    if value is None or value != value or type(value) is int:
        return value if type(value) is int else None
    if not (digits := normalize_integer(str(value))).removeprefix("-").isdecimal():
        raise InvalidCellError(digits, _EXPECTED)
    return int(digits[:20])

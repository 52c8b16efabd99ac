"""Extract a review's terms, with their opinions, from predicted spans or from the lexicon."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mtcom.labels.lexicon import find_opinion_spans
from mtcom.labels.scanner import get_scanner
from mtcom.records import GENERAL, Polarity
from mtcom.report.shops.pairing import OpinionFinder
from mtcom.taxonomy import Taxonomy

Row = dict[str, Any]

OTHER_ASPECT = "other terms"  # pseudo-aspect for terms without an aspect
_MIN_CONFIDENCE = 1 / 3  # of a predicted span
_MAX_TERM_LENGTH = 30
_MAX_PHRASE_LENGTH = 6  # a longer opinion without a term is a full clause, which rarely recurs


class Term(NamedTuple):
    """`phrase` is what the page counts, such as 上菜 慢. It lacks an opinion if none was found."""

    start: int
    end: int
    aspect: str
    polarity: Polarity
    confidence: float
    phrase: str = ""
    has_opinion: bool = False


def iter_predicted_terms(spans: Sequence[Row], labels: Mapping[str, Row]) -> Iterator[Term]:
    """A span with no aspect takes the only aspect that `labels` gives its polarity, if any."""
    for span in spans:
        is_confident = span["confidence"] >= _MIN_CONFIDENCE
        if span["polarity"] and is_confident and span["end"] - span["start"] <= _MAX_TERM_LENGTH:
            aspects = [
                aspect
                for aspect, label in labels.items()
                if label["polarity"] == span["polarity"] and aspect != GENERAL
            ]
            aspect = span["aspect"] or (aspects[0] if len(aspects) == 1 else OTHER_ASPECT)
            yield Term(span["start"], span["end"], aspect, span["polarity"], span["confidence"])


def iter_lexicon_terms(taxonomy: Taxonomy, text: str, labels: Mapping[str, Row]) -> Iterator[Term]:
    """Yield the lexicon's terms in `text` for the aspects that `labels` marks as mentioned.

    A term whose aspect has no label falls back to the `general` label.
    """
    for span in find_opinion_spans(taxonomy, text):
        label = labels.get(span.aspect or GENERAL) or labels.get(GENERAL)
        max_length = _MAX_PHRASE_LENGTH if span.aspect == GENERAL else _MAX_TERM_LENGTH
        if not label or label["polarity"] == "not_mentioned" or span.end - span.start > max_length:
            continue
        polarity = span.polarity
        if label["polarity"] == "negative":
            if polarity == "positive":  # usually irony, or a description of the past
                continue
            polarity = "negative"  # under a negative label, 味道一般 is a complaint
        confidence = label["confidence"] if label["polarity"] == polarity else 0
        yield Term(span.start, span.end, label["aspect"], polarity, confidence)


def pair_terms(taxonomy: Taxonomy, text: str, terms: Sequence[Term]) -> list[Term]:
    """Return the complaints and praise among `terms`, with each distinct phrase once."""
    finder = OpinionFinder(get_scanner(taxonomy), text)
    paired: dict[tuple[Polarity, str], Term] = {}
    for start, end, aspect, polarity, confidence, *_ in terms:
        if polarity != "neutral":
            phrase = " ".join(text[start:end].casefold().split())
            has_opinion = finder.ends_in_opinion(start, end)  # as 不好吃 does
            if not has_opinion and (opinion := finder.find_opinion(start, end, polarity)):
                phrase, has_opinion = f"{phrase} {opinion}", True
            term = Term(start, end, aspect, polarity, confidence, phrase, has_opinion)
            paired.setdefault((polarity, phrase), term)
    return list(paired.values())

"""The `heading` and `lexicon` sources: aspect labels and term spans from a review's text."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from mtcom.labels.clauses import Mention, find_mentions
from mtcom.labels.scanner import HEADING, OPINION, TERM, Scanner, get_scanner
from mtcom.records import Label, Polarity, Source, Span, get_star_polarity
from mtcom.taxonomy.model import Taxonomy

# A mean score lies in [-1, 1] and is neutral within this distance of 0. The star prior shifts it
# by at most this much, so it decides weak or mixed opinions and never reverses a clear one.
_NEUTRAL_BAND = 0.25
# Minimum absolute score for a polar label. Below it, as with mixed opinions, errors are too common.
_CONFIDENCE_THRESHOLD = 0.7


class TextLabels(NamedTuple):
    labels: list[Label]
    spans: list[Span]


def extract_labels(taxonomy: Taxonomy, text: str, stars: int | None) -> TextLabels:
    """Return at most one label per aspect, and a span for each term that has an opinion."""
    prior = _NEUTRAL_BAND * (stars - 3) / 2 if stars else 0
    opinion_mentions: dict[str, list[Mention]] = defaultdict(list)
    heading_aspects: set[str] = set()
    spans: list[Span] = []
    scanner = get_scanner(taxonomy)
    for mention in find_mentions(scanner, text):
        if mention.kind == HEADING:
            heading_aspects.add(mention.aspect)
        if mention.opinion_count:
            opinion_mentions[mention.aspect].append(mention)
            if mention.kind == TERM and _is_complete_term(mention, text, scanner):
                polarity = _classify_score(mention.score_sum / mention.opinion_count + prior)
                spans.append(Span(mention.start, mention.end, mention.aspect, polarity, "lexicon"))

    labels = []
    for aspect in taxonomy.aspect_ids:
        if mentions := opinion_mentions.get(aspect):
            mean, is_mixed = _aggregate_opinions(mentions)
            score = mean + prior
            if aspect in heading_aspects:
                labels.append(_intern_label(aspect, _classify_score(score), "heading"))
            elif abs(score) >= _CONFIDENCE_THRESHOLD or (
                abs(score) <= _NEUTRAL_BAND and not is_mixed
            ):
                labels.append(_intern_label(aspect, _classify_score(score), "lexicon"))
        elif stars and aspect in heading_aspects:
            labels.append(_intern_label(aspect, get_star_polarity(stars), "heading"))
    return TextLabels(labels, spans)


def find_opinion_spans(taxonomy: Taxonomy, text: str) -> list[Span]:
    """Return spans for terms with an opinion, and for opinions with no term, such as 不好吃."""
    scanner = get_scanner(taxonomy)
    return [
        Span(
            mention.start,
            mention.end,
            mention.aspect,
            _classify_score(mention.score_sum / mention.opinion_count),
            "lexicon",
        )
        for mention in find_mentions(scanner, text)
        if mention.kind == OPINION
        or (
            mention.kind == TERM
            and mention.opinion_count
            and _is_complete_term(mention, text, scanner)
        )
    ]


def find_text_aspects(taxonomy: Taxonomy, text: str) -> set[str]:
    """Return the aspects that `text` mentions, with or without an opinion."""
    return {mention.aspect for mention in find_mentions(get_scanner(taxonomy), text)}


def _is_complete_term(term: Mention, text: str, scanner: Scanner) -> bool:
    """Return False for one character that probably ends a longer name, such as 鱼 in 清江鱼."""
    before = text[term.start - 1 : term.start]
    return term.end - term.start > 1 or not before.isalpha() or before in scanner.fillers


def _aggregate_opinions(mentions: list[Mention]) -> tuple[float, bool]:
    """Return the mean opinion score, and whether positive and negative mentions both occur."""
    score_sum = 0.0
    opinion_count = positive_count = negative_count = 0
    for mention in mentions:
        score_sum += mention.score_sum
        opinion_count += mention.opinion_count
        positive_count += mention.score_sum > 0
        negative_count += mention.score_sum < 0
    return score_sum / opinion_count, positive_count > 0 and negative_count > 0


def _classify_score(score: float) -> Polarity:
    return (
        "positive" if score > _NEUTRAL_BAND else "negative" if score < -_NEUTRAL_BAND else "neutral"
    )


@cache
def _intern_label(aspect: str, polarity: Polarity, source: Source) -> Label:
    """Return a cached `Label`, so millions of reviews reuse a few dozen instances."""
    return Label(aspect, None, polarity, source)

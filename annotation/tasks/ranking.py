"""Rank reviews by their expected number of label errors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from mtcom.records import GENERAL, GOLD_SOURCES, Label, Polarity, Review, Span, get_star_polarity


@dataclass(frozen=True)
class Suggestion:
    """A model's prediction for a review, with polarity probabilities per predicted aspect."""

    labels: tuple[Label, ...]
    spans: tuple[Span, ...]
    probabilities: Mapping[str, Mapping[Polarity, float]]


SuggestFunction = Callable[[Sequence[Review]], Iterable[Suggestion]]
"""Predicts reviews in order, for at least their labelled aspects. Photos are file paths."""

_ERROR_PRIOR: dict[Polarity, float] = {
    "neutral": 0.5,
    "negative": 0.3,
    "positive": 0.15,
    "not_mentioned": 0.15,
}


def estimate_error_count(review: Review, suggestion: Suggestion | None = None) -> float:
    """Sum the weak labels' error probabilities, using `suggestion` where it has the aspect."""
    error_count = 0.0
    for label in review.labels:
        if label.source in GOLD_SOURCES:
            continue
        if suggestion and label.aspect in suggestion.probabilities:
            error_count += 1 - suggestion.probabilities[label.aspect].get(label.polarity, 0)
        else:
            error_count += _estimate_error_probability(label, review)
    return error_count


def _estimate_error_probability(label: Label, review: Review) -> float:
    """Return the fraction of the other evidence in `review` that contradicts `label`.

    The prior counts as one observation.
    """
    evidence = [span.polarity for span in review.spans if label.aspect in (GENERAL, span.aspect)]
    if review.stars and label.stars is None and label.polarity != "not_mentioned":
        evidence.append(get_star_polarity(review.stars))
    conflict_count = sum(polarity != label.polarity for polarity in evidence)
    return (conflict_count + _ERROR_PRIOR[label.polarity]) / (len(evidence) + 1)

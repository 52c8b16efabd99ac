"""Inter-annotator agreement metrics."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from mtcom.labels.consensus import group_answers_by_review, group_labels_by_aspect
from mtcom.records import Answer
from mtcom.store.connection import Store
from mtcom.store.tasks import read_tasks


@dataclass(frozen=True)
class AnnotatorAgreement:
    """`alpha`, pooled over aspects, and `span_f1` cover the `review_count` overlapping reviews."""

    annotator_count: int
    review_count: int
    alpha: float | None
    span_f1: float | None


def compute_annotator_agreement(store: Store) -> AnnotatorAgreement:
    reviews = group_answers_by_review(read_tasks(store).values()).values()
    overlapping = [answers for answers in reviews if len(answers) > 1]
    units = (
        [label.polarity for label in labels]
        for answers in overlapping
        for labels in group_labels_by_aspect(answers).values()
    )
    annotators = {answer.annotator for answers in reviews for answer in answers}
    # Annotators on different servers can have the same user id.
    annotator_count = max([len(annotators), *map(len, overlapping)])
    return AnnotatorAgreement(
        annotator_count,
        len(overlapping),
        compute_krippendorff_alpha(units),
        compute_span_f1(overlapping),
    )


def compute_krippendorff_alpha(units: Iterable[Sequence[Hashable]]) -> float | None:
    """Compute nominal alpha over the values assigned to each unit.

    Returns None if the units with two or more values contain fewer than two distinct values.
    """
    totals: Counter[Hashable] = Counter()
    observed = 0.0
    for values in units:
        if len(values) > 1:
            totals.update(values)
            observed += _count_disagreeing_pairs(Counter(values)) / (len(values) - 1)
    expected = _count_disagreeing_pairs(totals)
    return 1 - observed * (totals.total() - 1) / expected if expected else None


def compute_span_f1(reviews: Iterable[Sequence[Answer]]) -> float | None:
    """Compute pairwise micro-F1 between annotators, matching exact span offsets and polarity."""
    matched_count = span_count = 0
    for answers in reviews:
        span_sets = [set(answer.spans) for answer in answers if answer.spans is not None]
        for first, second in combinations(span_sets, 2):
            matched_count += 2 * len(first & second)
            span_count += len(first) + len(second)
    return matched_count / span_count if span_count else None


def _count_disagreeing_pairs(counts: Counter[Hashable]) -> int:
    return counts.total() ** 2 - sum(count**2 for count in counts.values())

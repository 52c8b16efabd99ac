"""The accuracy of each weak label source, measured against human labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import sqrt

from mtcom.dataset import SourceAgreement
from mtcom.labels.rules import compute_weak_labels
from mtcom.records import SOURCES, Consensus
from mtcom.store.connection import Store
from mtcom.store.model_labels import read_model_labels
from mtcom.store.rows import read_reviews
from mtcom.store.tasks import read_random_row_ids
from mtcom.taxonomy import Taxonomy

_Z = 1.96  # a two-sided 95% interval


def compute_source_agreement(
    store: Store, taxonomy: Taxonomy, consensus_by_review: Mapping[int, Consensus]
) -> dict[str, SourceAgreement]:
    """Count, per weak source, the labels whose polarity matches the human label.

    Only randomly drawn tasks count, because the others were chosen for their likely errors. All
    weak labels are compared, including those that a stronger source overrides.
    `consensus_by_review` is keyed by the review's row ID.
    """
    row_ids = sorted(read_random_row_ids(store) & consensus_by_review.keys())
    model_labels = read_model_labels(store, row_ids)
    matches: dict[str, dict[int, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for row_id, review in zip(row_ids, read_reviews(store, row_ids), strict=True):
        polarities = {label.aspect: label.polarity for label in consensus_by_review[row_id].labels}
        for label in compute_weak_labels(taxonomy, review, model_labels.get(row_id)):
            if label.aspect in polarities:
                matches[label.source][row_id].append(label.polarity == polarities[label.aspect])
    return {
        source: estimate_accuracy(list(matches[source].values()))
        for source in SOURCES
        if source in matches
    }


def estimate_accuracy(reviews: Sequence[Sequence[bool]]) -> SourceAgreement:
    """Summarize `reviews`, each a list of whether its labels were correct.

    The interval is Wilson's. One review's labels are correlated, so the sample size is divided by
    the design effect (Kish), which is at least 1.
    """
    compared, agreed = sum(map(len, reviews)), sum(map(sum, reviews))
    accuracy = agreed / compared
    independent_variance = compared * accuracy * (1 - accuracy)
    if independent_variance:
        variance = sum((sum(matches) - accuracy * len(matches)) ** 2 for matches in reviews)
        size = compared / max(1, variance / independent_variance)
    else:
        size = len(reviews)
    center = accuracy + _Z**2 / (2 * size)
    margin = _Z * sqrt(accuracy * (1 - accuracy) / size + _Z**2 / (4 * size**2))
    low, high = (abs(round((center + sign * margin) / (1 + _Z**2 / size), 4)) for sign in (-1, 1))
    return SourceAgreement(compared=compared, agreed=agreed, interval=(low, high))

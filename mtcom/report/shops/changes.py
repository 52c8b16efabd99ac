"""Find the shops whose complaints changed between two periods by more than chance explains."""

from collections import Counter
from collections.abc import Mapping
from datetime import date
from math import exp, lgamma
from typing import NamedTuple

from mtcom.records import Polarity
from mtcom.report.shops.periods import Comparison

FALSE_ALARM_RATE = 0.05  # the probability that chance alone flags anything on a page
MIN_REVIEW_COUNT = 5  # a proportion of fewer reviews is not tested or charted
MAX_LOW_RATING = 3


class Proportion(NamedTuple):
    complaints: int
    total: int

    @property
    def value(self) -> float:
        return self.complaints / self.total


class Change(NamedTuple):
    """`aspect` is None for the proportion of low ratings."""

    shop: int
    aspect: str | None
    previous: Proportion
    latest: Proportion
    p_value: float

    @property
    def is_worse(self) -> bool:
        return self.latest.value > self.previous.value


class ChangeDetector:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        # Keyed by (shop, aspect, whether in the latest period, whether a complaint).
        self._counts: Counter[tuple[int, str | None, bool, bool]] = Counter()

    def add_review(
        self, shop: int, day: date, rating: float | None, opinions: Mapping[str, Polarity]
    ) -> None:
        if self.comparison.previous.first <= day <= self.comparison.latest.last:
            is_latest = day >= self.comparison.latest.first
            if rating is not None:
                self._counts[shop, None, is_latest, rating <= MAX_LOW_RATING] += 1
            for aspect, polarity in opinions.items():
                self._counts[shop, aspect, is_latest, polarity == "negative"] += 1

    def list_candidates(self) -> list[Change]:
        """Test each shop and aspect that has enough reviews in both periods."""
        candidates = []
        for shop, aspect in dict.fromkeys(key[:2] for key in self._counts):
            previous, latest = (
                self._get_proportion(shop, aspect, is_latest) for is_latest in (False, True)
            )
            if min(previous.total, latest.total) >= MIN_REVIEW_COUNT:
                p_value = compute_fisher_p_value(previous, latest)
                candidates.append(Change(shop, aspect, previous, latest, p_value))
        return candidates

    def _get_proportion(self, shop: int, aspect: str | None, is_latest: bool) -> Proportion:
        complaints = self._counts[shop, aspect, is_latest, True]
        return Proportion(complaints, complaints + self._counts[shop, aspect, is_latest, False])


def select_significant(candidates: list[Change]) -> list[Change]:
    """Apply Holm's correction, and return deteriorations before improvements."""
    significant = []
    for rank, change in enumerate(sorted(candidates, key=lambda change: change.p_value)):
        if change.p_value > FALSE_ALARM_RATE / (len(candidates) - rank):
            break
        significant.append(change)
    return sorted(significant, key=lambda change: not change.is_worse)


def compute_fisher_p_value(first: Proportion, second: Proportion) -> float:
    """Fisher's two-sided exact test. Importing SciPy's would take longer than all the tests."""
    complaints = first.complaints + second.complaints

    def compute_log_probability(count: int) -> float:
        return (
            _compute_log_binomial(first.total, count)
            + _compute_log_binomial(second.total, complaints - count)
            - _compute_log_binomial(first.total + second.total, complaints)
        )

    threshold = compute_log_probability(first.complaints) + 1e-7  # ties differ by rounding
    counts = range(max(0, complaints - second.total), min(first.total, complaints) + 1)
    return sum(exp(value) for value in map(compute_log_probability, counts) if value <= threshold)


def _compute_log_binomial(total: int, count: int) -> float:
    return lgamma(total + 1) - lgamma(count + 1) - lgamma(total - count + 1)

from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from mtcom.report.shops.changes import (
    ChangeDetector,
    Proportion,
    compute_fisher_p_value,
    select_significant,
)
from mtcom.report.shops.periods import Period, plan_comparison

JULY, AUGUST = date(2021, 7, 1), date(2021, 8, 31)


@given(st.lists(st.integers(0, 300), min_size=4, max_size=4))
def test_p_value_matches_scipy(counts):
    first, second = Proportion(counts[0], sum(counts[:2])), Proportion(counts[2], sum(counts[2:]))
    expected = fisher_exact([counts[:2], counts[2:]]).pvalue
    assert compute_fisher_p_value(first, second) == pytest.approx(expected, rel=1e-6)


def find_changes(seed, latest_rate):
    """Simulate 30 shops with a complaint rate of 0.2. In August, shop 0 has `latest_rate`."""
    random = np.random.default_rng(seed)
    detector = ChangeDetector(plan_comparison(Period(JULY, AUGUST), None))
    for shop in range(30):
        for day, rate in ((JULY, 0.2), (AUGUST, 0.2 if shop else latest_rate)):
            for is_complaint in random.random(60) < rate:
                opinions = {"service": "negative" if is_complaint else "positive"}
                detector.add_review(shop, day, None, opinions)
    return select_significant(detector.list_candidates())


def test_chance_alone_rarely_flags_any_shop():
    assert sum(bool(find_changes(seed, 0.2)) for seed in range(60)) <= 3


def test_real_change_is_flagged():
    (change,) = find_changes(0, 0.7)
    assert (change.shop, change.aspect, change.is_worse) == (0, "service", True)

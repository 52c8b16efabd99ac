import random

import pytest
from scipy.stats import binomtest

from mtcom.labels.audit import estimate_accuracy


@pytest.mark.parametrize(("agreed", "compared"), [(0, 5), (1, 1), (8, 10), (153, 200)])
def test_interval_of_independent_labels_is_wilsons(agreed, compared):
    expected = binomtest(agreed, compared).proportion_ci(method="wilson")
    result = estimate_accuracy([[index < agreed] for index in range(compared)])
    assert result.interval == pytest.approx(tuple(expected), abs=1e-4)


def test_interval_covers_the_accuracy_of_correlated_labels():
    generator, covered_count = random.Random(0), 0
    for _ in range(400):
        accuracies = generator.choices([0.95, 0.15], [3, 1], k=80)  # 0.75 on average
        reviews = [[generator.random() < accuracy for _ in range(4)] for accuracy in accuracies]
        low, high = estimate_accuracy(reviews).interval
        covered_count += low <= 0.75 <= high
    assert 0.92 <= covered_count / 400 <= 0.98

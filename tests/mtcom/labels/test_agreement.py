from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcom.labels.agreement import compute_krippendorff_alpha, compute_span_f1
from mtcom.labels.consensus import compute_consensus
from mtcom.records import Answer, Label, Span, get_star_polarity


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=4), max_size=12))
def test_alpha_equals_one_minus_observed_over_expected_disagreement(units):
    paired = [unit for unit in units if len(unit) > 1]
    values = [value for unit in paired for value in unit]
    if len(set(values)) < 2:
        assert compute_krippendorff_alpha(units) is None
        return
    observed = sum((a != b) / (len(unit) - 1) for unit in paired for a, b in permutations(unit, 2))
    pair_disagreements = [a != b for a, b in permutations(values, 2)]
    expected = 1 - (observed / len(values)) / (sum(pair_disagreements) / len(pair_disagreements))
    assert compute_krippendorff_alpha(units) == pytest.approx(expected)


def make_span_answer(*terms):
    spans = tuple(Span(start, start + 1, None, polarity, "human") for start, polarity in terms)
    return Answer("a", None, (), spans or None)


def test_span_f1_requires_matching_offsets_and_polarity():
    first = make_span_answer((0, "positive"), (1, "positive"), (2, "negative"))
    second = make_span_answer((0, "positive"), (1, "negative"))
    assert compute_span_f1(
        [[first, second], [first], [first, make_span_answer()]]
    ) == pytest.approx(2 / 5)
    assert compute_span_f1([[first]]) is None


@given(st.lists(st.integers(1, 5), min_size=1, max_size=6), st.randoms())
def test_consensus_is_independent_of_answer_order(votes, random):
    answers = [
        Answer("a", 1, (Label("x", stars, get_star_polarity(stars), "human"),), None)
        for stars in votes
    ]
    consensus = compute_consensus(answers)
    assert consensus == compute_consensus(random.sample(answers, len(answers)))
    assert len(consensus.labels) + len(consensus.disputed) == 1

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from models.examples import AspectTarget, Example, ExtractedTerm, ModelOutput, Term
from models.scoring.calibration import fit_platt_scaling, fit_temperature_scaling
from models.scoring.metrics import ClassResult, MetricAccumulator, score_classes
from mtcom.records import POLARITIES
from testkit.untrained_models import TASK

TASK_WITH_COUNTS = TASK.model_copy(update={"label_counts": {"general": (0, 0, 9, 1, 0)}})
classes = st.integers(0, 4)
spans = st.dictionaries(st.tuples(st.integers(0, 2), st.integers(3, 4)), st.integers(0, 2))


@settings(max_examples=15)
@given(st.lists(st.tuples(classes, classes, st.sampled_from(["tag", "human"])), min_size=1))
def test_class_scores_match_scikit_learn(rows):
    accumulator = MetricAccumulator(TASK_WITH_COUNTS)
    for gold, predicted, source in rows:
        accumulator.add(
            Example("", {}, (), [AspectTarget("general", gold, source)]),
            ModelOutput([np.eye(5)[predicted]]),
        )
    overall = accumulator.compute_scores().labels
    for source, scores in [(None, overall), *overall.by_source.items()]:
        gold_classes, predictions, _ = zip(
            *(row for row in rows if source in (None, row[2])), strict=True
        )
        assert scores.accuracy == pytest.approx(accuracy_score(gold_classes, predictions))
        assert scores.macro_f1 == pytest.approx(
            f1_score(gold_classes, predictions, average="macro")
        )
        assert scores.weighted_f1 == pytest.approx(
            f1_score(gold_classes, predictions, average="weighted")
        )
        assert scores.majority_accuracy == pytest.approx(gold_classes.count(2) / len(gold_classes))
    assert overall.accuracy_interval[0] <= overall.accuracy <= overall.accuracy_interval[1]


@settings(max_examples=15)
@given(st.lists(st.tuples(spans, spans), min_size=1, max_size=5))
def test_span_scores_match_scikit_learn(reviews):
    accumulator = MetricAccumulator(TASK_WITH_COUNTS)
    for gold_spans, predicted_spans in reviews:
        terms = [Term(*offsets, polarity, "corpus") for offsets, polarity in gold_spans.items()]
        extracted = [
            ExtractedTerm(*offsets, polarity, 0) for offsets, polarity in predicted_spans.items()
        ]
        accumulator.add(
            Example("", {}, (), (), terms, True),
            ModelOutput((), [np.zeros(3)] * len(terms), extracted),
        )
    accumulator.add(
        Example("", {}), ModelOutput(extracted_terms=[ExtractedTerm(0, 1, 0, 0)])
    )  # incomplete, so not scored
    all_offsets = [(start, end) for start in range(3) for end in (3, 4)]
    gold_classes, predictions = (
        np.array([review[side].get(span, -1) for review in reviews for span in all_offsets])
        for side in (0, 1)
    )
    scores = accumulator.compute_scores()
    expected = f1_score(
        gold_classes, predictions, labels=[0, 1, 2], average="micro", zero_division=0
    )
    assert scores.spans.micro_f1 == pytest.approx(expected)
    assert scores.boundaries.micro_f1 == pytest.approx(
        f1_score(gold_classes >= 0, predictions >= 0, zero_division=0)
    )


def test_calibration_recovers_the_true_probabilities():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4000, 3)) * 2
    gold_classes = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature_scaling(list(logits * 4), gold_classes.tolist()).scale == pytest.approx(
        0.25, rel=0.1
    )
    is_correct = rng.logistic(size=4000) < logits[:, 0] / 2 - 1
    scaling = fit_platt_scaling(logits[:, 0].tolist(), is_correct.tolist())
    assert (scaling.slope, scaling.offset) == pytest.approx((0.5, -1), abs=0.1)


def test_small_sample_does_not_give_extreme_probabilities():
    logits = np.array([9.0, 0, 0])
    assert fit_temperature_scaling([logits] * 5, [0] * 5)(logits).max() < 0.9
    assert fit_platt_scaling([9.0] * 5, [True] * 5)(9.0) < 0.9


def test_not_mentioned_is_averaged_only_if_the_reference_has_it():
    def score_pairs(*pairs):
        results = [
            ClassResult(index, "general", "tag", gold, 0, np.eye(4)[predicted])
            for index, (gold, predicted) in enumerate(pairs)
        ]
        return score_classes(results, POLARITIES).macro_f1

    assert score_pairs((0, 0), (2, 2), (2, 3)) == pytest.approx((1 + 2 / 3) / 2)
    assert score_pairs((0, 0), (2, 2), (3, 2)) == pytest.approx((1 + 2 / 3 + 0) / 3)

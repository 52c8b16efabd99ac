import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.training.label_model import LabelModel, collect_evidence
from mtcom.records import POLARITIES
from mtcom.taxonomy import load_builtin_taxonomy

ASPECTS = ["general", "tastes", "service", "location"]
TAXONOMY = load_builtin_taxonomy("restaurant")


def get_evidence(text, rating=None, labels=()):
    row = {"text": text, "rating": rating, "tags": [], "labels": labels}
    return collect_evidence(row, ASPECTS, TAXONOMY, "evidence")


def predict_polarities(label_model, evidence):
    classes = label_model.predict([evidence])[0].argmax(1)
    return {aspect: POLARITIES[index] for aspect, index in zip(ASPECTS, classes, strict=True)}


def test_prior_separates_mention_from_polarity():
    polarities = predict_polarities(LabelModel(ASPECTS), get_evidence("味道很差，问了服务员"))
    assert polarities["tastes"] == "negative"
    assert polarities["location"] == "not_mentioned"
    assert "not_mentioned" not in (polarities["service"], polarities["general"])


@pytest.mark.parametrize(("review_count", "expected"), [(1, "positive"), (30, "neutral")])
def test_gold_labels_correct_a_rule_once_they_are_enough(review_count, expected):
    label_model, evidence = LabelModel(ASPECTS), get_evidence("味道很好，服务很好")
    label_model.fit([evidence] * review_count, np.array([[-1, 1, -1, -1]] * review_count))
    assert predict_polarities(label_model, evidence)["tastes"] == expected


def test_gold_labels_of_one_aspect_leave_the_others_at_the_prior():
    label_model, evidence = LabelModel(ASPECTS), get_evidence("味道很好，服务很好")
    prior = label_model.predict([evidence])
    label_model.fit([evidence] * 30, np.array([[-1, 0, -1, -1]] * 30))
    np.testing.assert_array_equal(label_model.predict([evidence])[0, 2:], prior[0, 2:])


def test_the_errors_of_rules_are_not_attributed_to_a_labeler():
    label_model = LabelModel(ASPECTS)
    label_model.fit([get_evidence("味道很好")] * 30, np.array([[-1, 0, -1, -1]] * 30))
    label = {"aspect": "tastes", "polarity": "positive", "source": "model"}
    evidence = get_evidence("味道很好", labels=[label])
    assert predict_polarities(label_model, evidence)["tastes"] == "positive"


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(["味道", "服务员", "很好", "不", "太差", "一般", "，"]), max_size=12),
    st.sampled_from([None, 0.5, 3.0, 5.0]),
)
def test_prior_is_a_distribution_that_agrees_with_each_weak_label(words, rating):
    evidence = get_evidence("".join(words), rating)
    probabilities = LabelModel(ASPECTS).predict([evidence])[0]
    np.testing.assert_allclose(probabilities.sum(1), 1, rtol=1e-5)
    is_labelled = evidence.observations < len(POLARITIES)
    assert (probabilities.argmax(1) == evidence.observations)[is_labelled].all()

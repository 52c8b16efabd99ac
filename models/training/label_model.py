"""The noise model of weak labels: each aspect's class probabilities, given the rules' evidence.

It is a multinomial logistic regression whose logits are added to a fixed prior. Without gold labels
it equals the prior, and L2 regularization keeps it near the prior while they are few.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from models.task import Row
from mtcom.labels.aspects import find_mentioned_aspects
from mtcom.labels.rules import label_review
from mtcom.records import GENERAL, GOLD_SOURCES, POLARITIES, SOURCES, LabelRule, Review
from mtcom.taxonomy import Taxonomy

# An observation is the index of a weak label's polarity, or one of these two kinds of blank.
NAMED_BLANK, UNNAMED_BLANK = 4, 5  # with and without one of the aspect's terms in the review
OBSERVATION_COUNT = 6
NO_SOURCE = len(SOURCES)
# A gold label replaces these in the dataset, and they cannot be derived again from its row.
UNPAIRED_SOURCES = [SOURCES.index("score"), SOURCES.index("model")]

# P(class | observation), rounded from the rules' confusion matrix on ASAP's sample reviews.
PRIOR = (
    (0.60, 0.20, 0.05, 0.15),
    (0.20, 0.55, 0.15, 0.10),
    (0.03, 0.10, 0.78, 0.09),
    (0.02, 0.04, 0.06, 0.88),  # only a model says `not_mentioned`, so this row is an assumption
    (0.15, 0.26, 0.38, 0.21),
    (0.02, 0.04, 0.03, 0.91),
)
UNPAIRED_SHARPNESS = 2.0  # multiplies the prior logits of `UNPAIRED_SOURCES`, which err less
SENTIMENT_SLOPE = 0.75  # of a blank's logits, with respect to the review's sentiment
GENERAL_NOT_MENTIONED = 0.01  # nearly every review has an overall opinion
REGULARIZATION = 3.0  # the precision of each coefficient's Gaussian prior
HALF_TRUST_COUNT = 5  # gold labels of an aspect at which the regression has half its weight
TYPICAL_LENGTH = 100  # in characters


class Evidence(NamedTuple):
    """What the rules found in a review. Stacked reviews have an additional first axis."""

    observations: NDArray[np.int64]  # (aspects)
    sources: NDArray[np.int64]  # (aspects): an index into `SOURCES`, or `NO_SOURCE`
    opinion_counts: NDArray[np.int64]  # (aspects, polarities): lexicon terms, by polarity
    review_features: NDArray[np.float32]  # sentiment from -1 to 1, then the other features


def collect_evidence(
    row: Row, aspects: Sequence[str], taxonomy: Taxonomy, rule: LabelRule
) -> Evidence:
    """Apply the rules to a dataset row again, which recovers the labels that gold ones replaced."""
    review = Review(text=row["text"], rating=row["rating"], tags=tuple(row["tags"]))
    derived = label_review(taxonomy, review, "evidence")
    rule_labels = (derived if rule == "evidence" else label_review(taxonomy, review, rule)).labels
    weak_labels: dict[str, tuple[str, str]] = {
        label.aspect: (label.polarity, label.source) for label in rule_labels
    }
    for label in row["labels"]:
        if label["source"] not in GOLD_SOURCES:
            weak_labels[label["aspect"]] = label["polarity"], label["source"]
    named_aspects = {GENERAL, *find_mentioned_aspects(taxonomy, review.text, review.tags)}

    observations = np.array(
        [NAMED_BLANK if aspect in named_aspects else UNNAMED_BLANK for aspect in aspects], int
    )
    sources = np.full(len(aspects), NO_SOURCE)
    opinion_counts, total_counts = np.zeros((len(aspects), 3), int), np.zeros(3)
    for index, aspect in enumerate(aspects):
        if aspect in weak_labels:
            polarity, source = weak_labels[aspect]
            observations[index], sources[index] = POLARITIES.index(polarity), SOURCES.index(source)
    for span in derived.spans:
        total_counts[POLARITIES.index(span.polarity)] += 1
        if span.aspect in aspects:
            opinion_counts[aspects.index(span.aspect), POLARITIES.index(span.polarity)] += 1

    star_sentiment = (review.stars - 3) / 2 if review.stars else 0
    # Reviewers praise more than they complain, so a complaint counts twice.
    balance = total_counts[2] - 2 * total_counts[0] + 2 * star_sentiment
    sentiment = np.clip(balance / (total_counts.sum() + 2) * 2 - 0.5, -1, 1)
    log_length = math.log((len(review.text) + 1) / TYPICAL_LENGTH)
    features = np.array([sentiment, star_sentiment, log_length, *np.log1p(total_counts)], "float32")
    return Evidence(observations, sources, opinion_counts, features)


class LabelModel:
    """Estimates the true classes of `aspects` from their `Evidence`."""

    def __init__(self, aspects: Sequence[str]):
        self._is_general = torch.tensor([aspect == GENERAL for aspect in aspects])
        self._trust = torch.zeros(len(aspects))
        self._feature_means = torch.zeros(())
        self._coefficients: list[Tensor] = []

    def fit(self, reviews: Sequence[Evidence], gold_classes: NDArray[np.int64]) -> None:
        """gold_classes: (reviews, aspects), -1 where there is no gold label."""
        evidence, classes = _stack_evidence(reviews), torch.from_numpy(gold_classes)
        gold_counts = (classes >= 0).sum(0)
        self._trust = gold_counts / (gold_counts + HALF_TRUST_COUNT)
        self._feature_means = evidence[3].mean(0)
        features, prior_logits = self._build_features(evidence), self._compute_prior(evidence)
        shapes = ((features.shape[2],), (len(self._trust), 1 + OBSERVATION_COUNT))
        self._coefficients = [
            torch.zeros(*shape, len(POLARITIES), requires_grad=True) for shape in shapes
        ]
        optimizer = torch.optim.LBFGS(
            self._coefficients, max_iter=100, line_search_fn="strong_wolfe"
        )

        def compute_loss() -> Tensor:
            optimizer.zero_grad()
            logits = (prior_logits + self._compute_correction(features)).flatten(0, 1)
            loss = cross_entropy(logits, classes.flatten(), ignore_index=-1, reduction="sum")
            for coefficients in self._coefficients:
                loss = loss + REGULARIZATION / 2 * coefficients.square().sum()
            loss.backward()
            return loss

        optimizer.step(compute_loss)

    def predict(self, reviews: Sequence[Evidence]) -> NDArray[np.float32]:
        """Return probabilities (reviews, aspects, classes)."""
        evidence = _stack_evidence(reviews)
        logits = self._compute_prior(evidence)
        if self._coefficients:
            logits = logits + self._compute_correction(self._build_features(evidence)).detach()
        return logits.softmax(2).numpy()

    def _compute_prior(self, evidence: Sequence[Tensor]) -> Tensor:
        """Return logits (reviews, aspects, classes), modelling mention and polarity separately."""
        observations, sources, _, review_features = evidence
        sharpness = torch.where(_is_unpaired(sources), UNPAIRED_SHARPNESS, 1)[..., None]
        prior = (torch.tensor(PRIOR).log()[observations] * sharpness).softmax(2)
        is_blank = observations >= NAMED_BLANK
        shifts = SENTIMENT_SLOPE * review_features[:, :1] * is_blank
        polarities = prior[..., :3].log() + shifts[..., None] * torch.tensor([-1, 0, 1])
        is_overall = self._is_general & (observations != POLARITIES.index("not_mentioned"))
        absence = prior[..., 3:].masked_fill(is_overall[..., None], GENERAL_NOT_MENTIONED)
        return torch.cat([polarities.log_softmax(2) + (1 - absence).log(), absence.log()], 2)

    def _build_features(self, evidence: Sequence[Tensor]) -> Tensor:
        """Return (reviews, aspects, features), starting with a constant and the observation."""
        observations, sources, opinion_counts, review_features = evidence
        centered = (review_features - self._feature_means)[:, None]
        columns = [
            torch.ones_like(observations)[..., None],
            one_hot(observations, OBSERVATION_COUNT),
            one_hot(sources * 3 + observations.clamp(max=2), 3 * NO_SOURCE + 3)[..., :-3],
            opinion_counts.log1p(),
            centered.expand(-1, observations.shape[1], -1),
        ]
        return torch.cat(columns, 2) * (self._trust * ~_is_unpaired(sources))[..., None]

    def _compute_correction(self, features: Tensor) -> Tensor:
        shared, by_aspect = self._coefficients
        aspect_features = features[..., : by_aspect.shape[1]]
        return features @ shared + torch.einsum("raf,afc->rac", aspect_features, by_aspect)


def _stack_evidence(reviews: Sequence[Evidence]) -> list[Tensor]:
    return [torch.from_numpy(np.stack(arrays)) for arrays in zip(*reviews, strict=True)]


def _is_unpaired(sources: Tensor) -> Tensor:
    return torch.isin(sources, torch.tensor(UNPAIRED_SOURCES))

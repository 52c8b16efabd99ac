"""Score the answers of a run, a file or a baseline against a reference, all by the same rules."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from models.config.schema import Target
from models.evaluation.reference import NOT_MENTIONED, Reference
from models.examples import ExtractedTerm
from models.scoring.metrics import (
    ClassResult,
    Scores,
    SpanMatches,
    match_spans,
    resample_classes,
    resample_spans,
    score_classes,
    score_spans,
)
from models.task import TERM_CLASSES
from mtcom.records import POLARITIES, Label, Span

Subject = Literal["labels", "terms", "spans", "boundaries"]
SUBJECTS: tuple[Subject, ...] = ("labels", "terms", "spans", "boundaries")
TERM_KEY = ""  # stands for all terms, in a mapping by aspect


@dataclass(frozen=True)
class Answers:
    """Each field has an item per review of the reference, or is None for a subject not answered."""

    labels: Sequence[Mapping[str, str]] | None = None  # class names by aspect
    terms: Sequence[Sequence[int]] | None = None  # the polarity index of each reference term
    spans: Sequence[Sequence[ExtractedTerm]] | None = None
    boundaries: Sequence[Sequence[ExtractedTerm]] | None = None


def get_class_names(labels: Iterable[Label], target: Target) -> dict[str, str]:
    return {label.aspect: str(value) for label in labels if (value := getattr(label, target))}


def to_extracted_terms(spans: Iterable[Span]) -> list[ExtractedTerm]:
    return [
        ExtractedTerm(span.start, span.end, POLARITIES.index(span.polarity), 0) for span in spans
    ]


class MatchedAnswers:
    """`answers` paired with `reference`. An unanswered aspect counts as `not_mentioned`.

    `majority_classes` has the majority baseline's class index by aspect, and for `TERM_KEY`.
    """

    def __init__(self, reference: Reference, answers: Answers, majority_classes: Mapping[str, int]):
        reviews, classes = reference.reviews, reference.classes
        one_hot = list(np.eye(len(classes), dtype=np.float32))
        self.unanswered_count = 0
        self._labels: list[ClassResult] = []
        self._terms: list[ClassResult] = []
        for review, names in zip(reviews, answers.labels or (), strict=bool(answers.labels)):
            for label in review.labels:
                self.unanswered_count += label.aspect not in names
                logits = one_hot[classes.index(names.get(label.aspect, NOT_MENTIONED))]
                majority = majority_classes[label.aspect]
                self._labels.append(
                    ClassResult(
                        review.index, label.aspect, label.source, label.gold, majority, logits
                    )
                )
        for review, polarities in zip(reviews, answers.terms or (), strict=bool(answers.terms)):
            for term, polarity in zip(review.terms, polarities, strict=True):
                majority = majority_classes[TERM_KEY]
                self._terms.append(
                    ClassResult(
                        review.index, "", term.source, term.gold, majority, one_hot[polarity]
                    )
                )
        uses_last_class = any(
            len(classes) - 1 in (result.gold, result.majority) or result.logits[-1]
            for result in self._labels
        )
        self._classes = classes if uses_last_class else classes[:-1]

        def match_reviews(spans: Sequence[Sequence[ExtractedTerm]] | None) -> list[SpanMatches]:
            pairs = zip(reviews, spans or (), strict=bool(spans))
            return [
                match_spans(review.terms, extracted_terms)
                for review, extracted_terms in pairs
                if review.scores_extraction
            ]

        self._spans = match_reviews(answers.spans)
        self._boundaries = match_reviews(answers.boundaries)
        self.review_ids = [
            review.review_id
            for review in reviews
            if (review.labels and self._labels)
            or (review.terms and self._terms)
            or (review.scores_extraction and self._boundaries)
        ]

    def compute_scores(self) -> Scores:
        return Scores(
            labels=score_classes(self._labels, self._classes) if self._labels else None,
            terms=score_classes(self._terms, TERM_CLASSES) if self._terms else None,
            spans=score_spans(self._spans, with_polarity=True),
            boundaries=score_spans(self._boundaries, with_polarity=False),
        )

    def resample_f1(self, subject: Subject) -> list[float]:
        """Return the F1 of each bootstrap resample. All answers to one reference are paired."""
        if subject == "labels":
            return resample_classes(self._labels, self._classes)[1]
        if subject == "terms":
            return resample_classes(self._terms, TERM_CLASSES)[1]
        matches = self._spans if subject == "spans" else self._boundaries
        return resample_spans(matches, with_polarity=subject == "spans")

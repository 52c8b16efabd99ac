"""Classification and span metrics, with bootstrap intervals and the majority baseline."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from models.examples import Example, ExtractedTerm, Logits, ModelOutput, Term
from models.task import TERM_CLASSES, Task

RESAMPLE_COUNT = 500
Interval = tuple[float, float]


@dataclass(frozen=True)
class ClassScores:
    """Macro-F1 averages over the classes that occur in the reference labels or the predictions.

    `not_mentioned` is averaged only if the reference has it. Otherwise it is just a wrong answer.
    """

    count: int
    accuracy: float
    macro_f1: float
    weighted_f1: float
    majority_accuracy: float  # of predicting each aspect's most frequent training class
    majority_macro_f1: float


@dataclass(frozen=True)
class Classification(ClassScores):
    """Intervals are 95% bootstrap intervals, resampled by review."""

    accuracy_interval: Interval
    macro_f1_interval: Interval
    classes: tuple[str, ...]
    confusion: list[list[int]]  # indexed [gold class][predicted class]
    by_source: dict[str, ClassScores]
    by_aspect: dict[str, ClassScores]

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(self.by_source)


@dataclass(frozen=True)
class SpanScores:
    """Micro-averaged exact match. A gold span that the model cannot output is a false negative."""

    count: int
    precision: float
    recall: float
    micro_f1: float
    micro_f1_interval: Interval
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Scores:
    labels: Classification | None  # of aspects
    terms: Classification | None  # of given terms (MASC)
    spans: SpanScores | None  # extracted terms with their polarity (JMASA)
    boundaries: SpanScores | None  # extracted terms without polarity (MATE)

    @property
    def criterion(self) -> float:
        """The early-stopping metric: the mean of the label F1 and the term F1."""
        extracted = self.spans or self.boundaries
        label_f1 = self.labels.macro_f1 if self.labels else None
        term_f1 = extracted.micro_f1 if extracted else self.terms.macro_f1 if self.terms else None
        return float(np.mean([f1 for f1 in (label_f1, term_f1) if f1 is not None]))


class ClassResult(NamedTuple):
    """The logits for one aspect or given term, with its gold and majority class indices."""

    review_index: int
    aspect: str  # empty for a term
    source: str
    gold: int
    majority: int
    logits: Logits  # (classes,)


class SpanMatches(NamedTuple):
    """One review's extracted terms, matched to its gold terms. Lists are per extracted term."""

    sources: frozenset[str]
    gold_count: int
    log_odds: list[float]
    has_gold_boundaries: list[bool]
    is_correct: list[bool]  # the boundaries match, as does the polarity if the model predicts one


class MetricAccumulator:
    """Accumulates model outputs for scoring, without retaining the reviews."""

    def __init__(self, task: Task):
        self._task = task
        self._majority_classes = {
            aspect: int(np.argmax(counts)) for aspect, counts in task.label_counts.items()
        }
        self._majority_term_class = int(np.argmax(task.term_counts))
        self._matches_by_completeness: dict[bool, list[SpanMatches]] = {True: [], False: []}
        self.review_count = 0
        self.labels: list[ClassResult] = []
        self.terms: list[ClassResult] = []

    @property
    def span_matches(self) -> list[SpanMatches]:
        """The matches of reviews with complete gold spans, or of all reviews if there are none."""
        return self._matches_by_completeness[True] or self._matches_by_completeness[False]

    def add(self, example: Example, output: ModelOutput) -> None:
        index = self.review_count
        for (aspect, gold, source, _), logits in zip(
            example.aspect_targets, output.labels, strict=True
        ):
            majority = self._majority_classes[aspect]
            self.labels.append(ClassResult(index, aspect, source, gold, majority, logits))
        if self._task.judges_terms:
            majority = self._majority_term_class
            for term, logits in zip(example.terms, output.terms, strict=True):
                self.terms.append(ClassResult(index, "", term.source, term.gold, majority, logits))
        if self._task.finds_terms:
            matches = match_spans(example.terms, output.extracted_terms)
            self._matches_by_completeness[example.terms_complete].append(matches)
        self.review_count += 1

    def compute_scores(self) -> Scores:
        judges_terms = self._task.judges_terms
        return Scores(
            labels=score_classes(self.labels, self._task.classes) if self.labels else None,
            terms=score_classes(self.terms, TERM_CLASSES) if self.terms else None,
            spans=score_spans(self.span_matches, with_polarity=True) if judges_terms else None,
            boundaries=score_spans(self.span_matches, with_polarity=False),
        )


def match_spans(terms: Sequence[Term], extracted_terms: Sequence[ExtractedTerm]) -> SpanMatches:
    gold_classes = {(term.start, term.end): term.gold for term in terms}
    pairs = [(gold_classes.get((span.start, span.end)), span.polarity) for span in extracted_terms]
    return SpanMatches(
        frozenset(term.source for term in terms),
        len(gold_classes),
        [span.log_odds for span in extracted_terms],
        [gold is not None for gold, _ in pairs],
        [gold is not None and predicted in (gold, -1) for gold, predicted in pairs],
    )


def _compute_metrics(
    confusion: NDArray[np.float64], classes: Sequence[str]
) -> tuple[float, float, float]:
    """Return accuracy, macro-F1 and weighted F1 of `confusion` (gold, predicted)."""
    gold, predicted = confusion.sum(1), confusion.sum(0)
    present = (gold > 0) | (predicted > 0) & [name != "not_mentioned" for name in classes]
    f1 = 2 * confusion.diagonal()[present] / (gold + predicted)[present]
    total = gold.sum()
    return float(confusion.trace() / total), float(f1.mean()), float(f1 @ gold[present] / total)


def _get_cells(results: Sequence[ClassResult], class_count: int) -> NDArray[np.int64]:
    return np.array([result.gold * class_count + result.logits.argmax() for result in results])


def _build_confusion(
    cells: NDArray[np.int64], class_count: int, weights: NDArray[np.int64] | None = None
) -> NDArray[np.float64]:
    """Return (classes, classes) counts. `cells` (results,) is `gold * class_count + predicted`."""
    counts = np.bincount(cells, weights, class_count * class_count)
    return counts.reshape(class_count, class_count).astype(float)


def _score_group(results: Sequence[ClassResult], classes: Sequence[str]) -> ClassScores:
    class_count = len(classes)
    majority_cells = np.array([result.gold * class_count + result.majority for result in results])
    metrics, baseline = (
        _compute_metrics(_build_confusion(cells, class_count), classes)
        for cells in (_get_cells(results, class_count), majority_cells)
    )
    return ClassScores(len(results), *metrics, baseline[0], baseline[1])


def score_classes(results: Sequence[ClassResult], classes: tuple[str, ...]) -> Classification:
    def score_groups(key: Callable[[ClassResult], str]) -> dict[str, ClassScores]:
        groups = defaultdict(list)
        for result in results:
            groups[key(result)].append(result)
        return {name: _score_group(groups[name], classes) for name in sorted(groups) if name}

    accuracies, macro_f1s = resample_classes(results, classes)
    confusion = _build_confusion(_get_cells(results, len(classes)), len(classes))
    return Classification(
        **vars(_score_group(results, classes)),
        accuracy_interval=compute_interval(accuracies),
        macro_f1_interval=compute_interval(macro_f1s),
        classes=classes,
        confusion=confusion.astype(int).tolist(),
        by_source=score_groups(lambda result: result.source),
        by_aspect=score_groups(lambda result: result.aspect),
    )


def resample_classes(
    results: Sequence[ClassResult], classes: Sequence[str]
) -> tuple[list[float], list[float]]:
    """Return each resample's accuracy and macro-F1. Equal reviews give equal resamples."""
    cells = _get_cells(results, len(classes))
    reviews, rows = np.unique([result.review_index for result in results], return_inverse=True)
    samples = [
        _compute_metrics(_build_confusion(cells, len(classes), weights[rows]), classes)
        for weights in _draw_bootstrap_weights(len(reviews))
    ]
    return [sample[0] for sample in samples], [sample[1] for sample in samples]


def score_spans(reviews: Sequence[SpanMatches], *, with_polarity: bool) -> SpanScores | None:
    if not reviews:
        return None
    hit_count, predicted_count, gold_count = _count_spans(reviews, with_polarity).sum(0).tolist()
    return SpanScores(
        count=gold_count,
        precision=hit_count / max(predicted_count, 1),
        recall=hit_count / max(gold_count, 1),
        micro_f1=_compute_f1(hit_count, predicted_count, gold_count),
        micro_f1_interval=compute_interval(resample_spans(reviews, with_polarity=with_polarity)),
        sources=tuple(sorted({source for review in reviews for source in review.sources})),
    )


def resample_spans(reviews: Sequence[SpanMatches], *, with_polarity: bool) -> list[float]:
    """Return each resample's micro-F1. Equal reviews give equal resamples."""
    counts = _count_spans(reviews, with_polarity)
    samples = (weights @ counts for weights in _draw_bootstrap_weights(len(counts)))
    return [_compute_f1(*sample.tolist()) for sample in samples]


def _count_spans(reviews: Sequence[SpanMatches], with_polarity: bool) -> NDArray[np.int64]:
    """Return (reviews, 3): the true positives, the extracted terms and the gold terms."""
    return np.array(
        [
            (
                sum(review.is_correct if with_polarity else review.has_gold_boundaries),
                len(review.is_correct),
                review.gold_count,
            )
            for review in reviews
        ]
    )


def _compute_f1(hit_count: int, predicted_count: int, gold_count: int) -> float:
    return 2 * hit_count / max(predicted_count + gold_count, 1)


def _draw_bootstrap_weights(review_count: int) -> Iterable[NDArray[np.int64]]:
    """Yield a (reviews,) array per resample: the number of times that each review was drawn."""
    rng = np.random.default_rng(0)
    return (
        np.bincount(rng.integers(review_count, size=review_count), minlength=review_count)
        for _ in range(RESAMPLE_COUNT)
    )


def compute_interval(samples: ArrayLike) -> Interval:
    low, high = np.quantile(np.asarray(samples), (0.025, 0.975)).tolist()
    return low, high

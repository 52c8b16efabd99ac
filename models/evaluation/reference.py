"""The labels and spans that a split is scored against. They never depend on the scored run."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from models.config.schema import Target
from models.data.review_keys import ReviewKeys, compute_review_keys
from models.examples import AspectTarget, Term
from models.task import STARS, TERM_CLASSES, select_sources
from mtcom.dataset import Dataset
from mtcom.errors import UserError
from mtcom.records import GOLD_SOURCES, POLARITIES, SOURCES, SPLITS, Split

NOT_MENTIONED = "not_mentioned"
CLASSES_BY_TARGET: dict[Target, tuple[str, ...]] = {
    "polarity": POLARITIES,
    "stars": (*STARS, NOT_MENTIONED),  # the last is only ever the class of a missing answer
}
ReferenceKind = Literal["gold", "weak"]

_COLUMNS = ["review_id", "text", "rating", "tags", "labels", "spans", "spans_complete"]


@dataclass(frozen=True, slots=True)
class ReferenceReview:
    """A review with its reference labels, whose `gold` indexes `Reference.classes`."""

    index: int  # in the split
    review_id: str
    text: str
    rating: float | None
    tags: Sequence[str]
    labels: Sequence[AspectTarget]
    terms: Sequence[Term]
    scores_extraction: bool  # whether the terms extracted from it are scored


@dataclass(frozen=True)
class Reference:
    """`reviews` are those of the split that have a label or a term to score."""

    dataset: Dataset
    split: Split
    target: Target
    label_sources: tuple[str, ...]
    term_sources: tuple[str, ...]
    reviews: Sequence[ReferenceReview]
    split_ids: frozenset[str]
    training_reviews_left_out: int
    labels_left_out: int  # because the target is stars, and they have none

    @property
    def classes(self) -> tuple[str, ...]:
        return CLASSES_BY_TARGET[self.target]

    @cached_property
    def has_not_mentioned(self) -> bool:
        """If false, every scored aspect is mentioned, as in the papers' protocol."""
        index = self.classes.index(NOT_MENTIONED)
        return any(label.gold == index for review in self.reviews for label in review.labels)


def get_reference_kind(sources: Collection[str]) -> ReferenceKind:
    return "gold" if set(sources) <= set(GOLD_SOURCES) else "weak"


def validate_options(split: str, source: str | None) -> None:
    if split not in SPLITS:
        raise UserError(f"There is no split {split!r}. Choose from: {', '.join(SPLITS)}.")
    if source is not None:
        select_sources(source)


def read_reference(
    dataset: Dataset,
    split: Split,
    target: Target,
    source: str | None,
    training_keys: ReviewKeys | None = None,
) -> Reference:
    """Read `split` without the reviews in `training_keys`, and select the labels of `source`.

    If `source` is None, gold labels are selected where there are any, and otherwise all.
    """
    reviews, split_ids, has_gold = [], [], False
    starless_sources: list[str] = []
    for index, (row, is_training_review) in enumerate(_read_rows(dataset, split, training_keys)):
        split_ids.append(row["review_id"])
        if not is_training_review:
            reviews.append(_parse_row(index, row, target))
            starless_sources += (label["source"] for label in row["labels"] if not label[target])
            has_gold |= any(item["source"] in GOLD_SOURCES for item in row["labels"] + row["spans"])

    label_sources: tuple[str, ...]
    term_sources: tuple[str, ...]
    if source is None:
        present_sources = {label.source for review in reviews for label in review.labels}
        label_sources = SOURCES if present_sources.isdisjoint(GOLD_SOURCES) else GOLD_SOURCES
        term_sources = GOLD_SOURCES if has_gold else SOURCES
    else:
        label_sources = term_sources = select_sources(source)
    return Reference(
        dataset,
        split,
        target,
        label_sources,
        term_sources,
        _select_sources(reviews, label_sources, term_sources),
        frozenset(split_ids),
        training_reviews_left_out=len(split_ids) - len(reviews),
        labels_left_out=sum(name in label_sources for name in starless_sources),
    )


def _read_rows(
    dataset: Dataset, split: Split, training_keys: ReviewKeys | None
) -> Iterator[tuple[dict[str, Any], bool]]:
    """Yield each row, and whether its key is in `training_keys`, which must be sorted."""
    for table in dataset.batches(split, _COLUMNS):
        is_training_review = np.zeros(len(table), bool)
        if training_keys is not None and len(training_keys):
            keys = compute_review_keys(table["review_id"].to_pylist(), table["text"].to_pylist())
            positions = training_keys.searchsorted(keys) % len(training_keys)
            is_training_review = training_keys[positions] == keys
        yield from zip(table.to_pylist(), is_training_review.tolist(), strict=True)


def _parse_row(index: int, row: dict[str, Any], target: Target) -> ReferenceReview:
    """`scores_extraction` holds the row's `spans_complete`, until `_select_sources` replaces it."""
    classes = CLASSES_BY_TARGET[target]
    labels = [
        AspectTarget(label["aspect"], classes.index(str(label[target])), label["source"])
        for label in row["labels"]
        if str(label[target]) in classes
    ]
    terms = [
        Term(span["start"], span["end"], POLARITIES.index(span["polarity"]), span["source"])
        for span in row["spans"]
        if span["polarity"] in TERM_CLASSES
    ]
    return ReferenceReview(
        index,
        row["review_id"],
        row["text"],
        row["rating"],
        row["tags"],
        labels,
        terms,
        bool(row["spans_complete"]),
    )


def _select_sources(
    reviews: Sequence[ReferenceReview],
    label_sources: Collection[str],
    term_sources: Collection[str],
) -> list[ReferenceReview]:
    """Filter the labels and terms by source, and choose the reviews that score extraction.

    Those are the reviews whose spans are complete. Failing that, they are the reviews with a gold
    term, or, for weak terms, all reviews that were not annotated in full.
    """

    def select_terms(review: ReferenceReview) -> list[Term]:
        return [term for term in review.terms if term.source in term_sources]

    def is_complete(review: ReferenceReview) -> bool:
        return review.scores_extraction and len(select_terms(review)) == len(review.terms)

    has_complete_terms = any(review.terms and is_complete(review) for review in reviews)
    present_sources = {term.source for review in reviews for term in select_terms(review)}
    selected = []
    for review in reviews:
        labels = [label for label in review.labels if label.source in label_sources]
        terms = select_terms(review)
        if has_complete_terms:
            scores_extraction = is_complete(review)
        elif get_reference_kind(present_sources) == "gold":
            scores_extraction = bool(terms)
        else:
            scores_extraction = not review.scores_extraction
        if labels or terms or scores_extraction:
            selected.append(
                replace(review, labels=labels, terms=terms, scores_extraction=scores_extraction)
            )
    return selected

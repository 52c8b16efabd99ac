"""Select the next reviews to annotate, and their pre-filled labels and spans."""

import heapq
from collections.abc import Callable, Collection, Iterator, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Literal

from xxhash import xxh3_64_intdigest

from annotation.tasks.ranking import SuggestFunction, estimate_error_count
from mtcom.dataset import Dataset
from mtcom.labels.rules import label_review
from mtcom.progress import show_progress
from mtcom.records import GOLD_SOURCES, SPLITS, Label, Review, Span, Split
from mtcom.taxonomy import Taxonomy
from mtcom.workspace import Workspace

BatchSelector = Callable[[Set[str]], list[Review]]
"""Returns the next batch, given the ids of the reviews that already have a task."""

TaskOrder = Literal["worst", "random"]

SPLIT_FRACTIONS: dict[Split, float] = {"train": 0.6, "validation": 0.2, "test": 0.2}
MIN_RERANK_POOL_SIZE = 2000  # top training reviews that a model reranks, or 5 * count if larger

_COLUMNS = ["review_id", "text", "rating", "tags", "labels", "spans", "photos.list.element.path"]


def select_batch(
    dataset: Dataset,
    taxonomy: Taxonomy,
    workspace: Workspace,
    count: int,
    splits: Collection[Split],
    excluded_ids: Set[str],
    suggest: SuggestFunction | None,
    order: TaskOrder,
) -> list[Review]:
    """Return up to `count` reviews that are not in `excluded_ids`, in annotation order.

    Training reviews have their suggestions as labels and spans, and are sampled randomly or, with
    `order` "worst", sorted by descending expected error count. Other splits are sampled randomly,
    left blank and interleaved evenly. Photos are file paths.
    """

    def resolve_photo_paths(review: Review) -> Review:
        paths = (workspace.get_photo_path(Path(name).stem) for name in review.photos)
        return replace(review, photos=tuple(map(str, paths)))

    queues: dict[Split, Sequence[Review]] = {}
    for split in SPLITS:
        if split not in splits:
            continue
        reviews = _iter_candidates(dataset, split, excluded_ids)
        if split != "train":
            sampled = heapq.nsmallest(count, reviews, key=_hash_review_id)
            queues[split] = [
                replace(resolve_photo_paths(review), labels=(), spans=()) for review in sampled
            ]
            continue
        if order == "random":
            sampled = heapq.nsmallest(count, reviews, key=_hash_review_id)
        else:
            pool_size = max(MIN_RERANK_POOL_SIZE, 5 * count) if suggest else count
            sampled = _select_by_expected_errors(reviews, pool_size, dataset, taxonomy)
        queues[split] = list(map(resolve_photo_paths, sampled))
        if suggest:
            suggested = _apply_suggestions(queues[split], suggest, taxonomy)
            if order == "worst":
                suggested.sort(key=lambda pair: -pair[0])
            queues[split] = [review for _, review in suggested]
    schedule = (
        ((position + 0.5) / SPLIT_FRACTIONS[split], review)
        for split, queue in queues.items()
        for position, review in enumerate(queue)
    )
    return [review for _, review in sorted(schedule, key=lambda entry: entry[0])[:count]]


def _iter_candidates(dataset: Dataset, split: Split, excluded_ids: Set[str]) -> Iterator[Review]:
    """Yield candidates with photos as file names: resolving all paths would dominate runtime."""
    for table in dataset.batches(split, _COLUMNS):
        for row in table.to_pylist():
            if row["review_id"] not in excluded_ids and row["text"].strip():
                yield Review(
                    review_id=row["review_id"],
                    text=row["text"],
                    rating=row["rating"],
                    tags=tuple(row["tags"]),
                    photos=tuple(photo["path"] for photo in row["photos"]),
                    labels=tuple(Label(**label) for label in row["labels"]),
                    spans=tuple(Span(**span) for span in row["spans"]),
                    split=split,
                )


def _hash_review_id(review: Review) -> int:
    return xxh3_64_intdigest(f"annotate {review.review_id}".encode())


def _select_by_expected_errors(
    reviews: Iterator[Review], count: int, dataset: Dataset, taxonomy: Taxonomy
) -> list[Review]:
    def get_sort_key(review: Review) -> tuple[float, int]:
        if dataset.manifest.recipe.labels == "paper":  # its rows lack the lexicon's evidence
            unlabelled = Review(text=review.text, rating=review.rating)
            review = replace(review, spans=label_review(taxonomy, unlabelled, "evidence").spans)
        return estimate_error_count(review), _hash_review_id(review)

    return heapq.nlargest(count, reviews, key=get_sort_key)


def _apply_suggestions(
    reviews: Sequence[Review], suggest: SuggestFunction, taxonomy: Taxonomy
) -> list[tuple[float, Review]]:
    """Return (expected error count, review), with suggestions in place of its weak labels."""
    ranked = []
    with show_progress() as progress:
        suggestions = progress.track(suggest(reviews), len(reviews), description="Ranking")
        for review, suggestion in zip(reviews, suggestions, strict=True):
            labels = {
                label.aspect: label
                for label in (*review.labels, *suggestion.labels)
                if label.aspect in taxonomy.aspect_ids
            } | {label.aspect: label for label in review.labels if label.source in GOLD_SOURCES}
            spans = suggestion.spans or review.spans
            prefilled = replace(review, labels=tuple(labels.values()), spans=spans)
            ranked.append((estimate_error_count(review, suggestion), prefilled))
    return ranked

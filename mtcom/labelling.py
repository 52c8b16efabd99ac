"""`label`: apply a labeler to the store's reviews, and store its labels."""

import logging
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path
from typing import Protocol

import orjson
from xxhash import xxh3_128_digest

from mtcom.atomic import atomic_write
from mtcom.errors import IncompleteError, UserError
from mtcom.prediction_files import read_predictions
from mtcom.privacy import mask_contacts
from mtcom.progress import show_progress, show_status
from mtcom.records import Label, Review
from mtcom.store.connection import Store
from mtcom.store.model_labels import (
    Labeler,
    ModelLabels,
    count_model_labelled,
    delete_labeler,
    read_labelled_row_ids,
    read_model_labels,
    write_model_labels,
)
from mtcom.store.reviews import find_row_ids
from mtcom.store.rows import read_reviews

logger = logging.getLogger(__name__)

_READ_BATCH_SIZE = 2048

LabelResult = tuple[int, ModelLabels | str]
"""A review's index in the input, and its labels or the reason why it has none."""


class ReviewLabeler(Protocol):
    """A source of model labels."""

    labeler: Labeler
    fingerprint: str  # changes if the labels may change; older labels are then recomputed
    uses_photos: bool

    def describe_job(self, text_count: int) -> str:
        """Return the message to log before `text_count` texts are labelled."""

    def label_reviews(self, reviews: Iterable[Review]) -> Generator[Sequence[LabelResult]]:
        """Yield results in any order. Each yielded batch is committed before the next is made."""


@dataclass(frozen=True)
class LabelSummary:
    """Review counts. `reused` is the part of `labelled` that was copied from an equal text.

    `failed` and `skipped` are keyed by reason. `remaining` reviews were not attempted.
    """

    labeler: str
    labelled: int = 0
    reused: int = 0
    already_labelled: int = 0
    remaining: int = 0
    failed: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)
    removed: int = 0
    out: Path | None = None


@dataclass
class _Plan:
    pending: list[list[int]]  # row ids, grouped by equal input
    copies: dict[int, int]  # from an unlabelled row id to a labelled one with equal input
    already_labelled: int


def apply_labeler(
    store: Store, source: ReviewLabeler, row_ids: Sequence[int] | None, count: int | None
) -> LabelSummary:
    """Label up to `count` distinct, unlabelled texts among `row_ids` (by default all reviews)."""
    with show_status("Finding unlabelled reviews"):
        plan = _plan_job(store, source, row_ids)

    def write_outputs(outputs: dict[int, ModelLabels]) -> None:
        if outputs:
            write_model_labels(store, source.labeler, source.fingerprint, outputs)

    for pairs in batched(plan.copies.items(), _READ_BATCH_SIZE):
        originals = read_model_labels(store, {pair[1] for pair in pairs}, source.labeler.name)
        write_outputs({row_id: originals[original] for row_id, original in pairs})
    if plan.already_labelled:  # running a labeler again gives it the highest priority
        write_model_labels(store, source.labeler, source.fingerprint, {})

    groups, labelled_groups = plan.pending[:count], list[list[int]]()
    failures: Counter[str] = Counter()

    def build_summary() -> LabelSummary:
        labelled = sum(map(len, labelled_groups))
        return LabelSummary(
            source.labeler.name,
            labelled=labelled + len(plan.copies),
            reused=labelled - len(labelled_groups) + len(plan.copies),
            already_labelled=plan.already_labelled,
            remaining=sum(map(len, plan.pending)) - labelled - failures.total(),
            failed=dict(failures),
        )

    def store_results(results: Sequence[LabelResult]) -> None:
        labels = {index: result for index, result in results if not isinstance(result, str)}
        write_outputs({row_id: labels[index] for index in labels for row_id in groups[index]})
        labelled_groups.extend(groups[index] for index in labels)
        for index, result in results:
            if isinstance(result, str):
                failures[result] += len(groups[index])

    try:
        if groups:
            _run_labeler(store, source, [group[0] for group in groups], store_results)
    except (KeyboardInterrupt, IncompleteError) as error:
        cause = str(error) or "Labelling stopped."
        raise IncompleteError(f"{cause} The same command continues.", build_summary()) from None
    if failures:
        raise IncompleteError(
            f"{failures.total():,} reviews got no labels. The same command retries them.",
            build_summary(),
        )
    return build_summary()


def _plan_job(store: Store, source: ReviewLabeler, row_ids: Sequence[int] | None) -> _Plan:
    labelled_row_ids = read_labelled_row_ids(store, source.labeler.name, source.fingerprint)
    selected = None if row_ids is None else set(row_ids)
    pending: dict[bytes, list[int]] = {}
    labelled: dict[bytes, int] = {}
    already_labelled = 0
    for row_id, text, photos in store.connection.execute(
        "SELECT number, text, photos FROM reviews"
    ):
        key = xxh3_128_digest(orjson.dumps([text, source.uses_photos and photos]))
        is_selected = selected is None or row_id in selected
        if row_id in labelled_row_ids:
            labelled[key] = row_id
            already_labelled += is_selected
        elif is_selected and text.strip():
            pending.setdefault(key, []).append(row_id)
    copies = {
        row_id: labelled[key]
        for key in pending.keys() & labelled.keys()
        for row_id in pending.pop(key)
    }
    # The order of the hashes is pseudorandom, so `count` takes a sample of the whole store.
    return _Plan([pending[key] for key in sorted(pending)], copies, already_labelled)


def _run_labeler(
    store: Store,
    source: ReviewLabeler,
    row_ids: Sequence[int],
    store_results: Callable[[Sequence[LabelResult]], None],
) -> None:
    def iter_reviews() -> Iterator[Review]:
        for batch in batched(row_ids, _READ_BATCH_SIZE):
            reviews = list(read_reviews(store, batch))
            if len(reviews) < len(batch):
                raise IncompleteError("Another command removed reviews from the store.")
            yield from (replace(review, text=mask_contacts(review.text)) for review in reviews)

    logger.info("%s", source.describe_job(len(row_ids)))
    with show_progress() as progress, closing(source.label_reviews(iter_reviews())) as batches:
        progress_id = progress.add_task("Labelling", total=len(row_ids))
        for results in batches:
            store_results(results)
            progress.advance(progress_id, len(results))


def complete_labels(labels: Iterable[Label], aspect_ids: Iterable[str]) -> tuple[Label, ...]:
    """Return one label per aspect. An unanswered aspect is `not_mentioned`, as in scoring."""
    by_aspect = {label.aspect: label for label in labels}
    return tuple(
        by_aspect.get(aspect) or Label(aspect, None, "not_mentioned", "model")
        for aspect in aspect_ids
    )


def store_prediction_file(
    store: Store, labeler: Labeler, path: Path, aspect_ids: Sequence[str]
) -> LabelSummary:
    """Store the predictions in `path`, all or none, for the aspects that occur in the file."""
    predictions = read_predictions(path, aspect_ids)
    answered = {label.aspect for review in predictions.values() for label in review.labels}
    file_aspect_ids = [aspect for aspect in aspect_ids if aspect in answered]
    with store.transaction():
        row_ids = find_row_ids(store, predictions)
        outputs = {}
        for (review_id, row_id), review in zip(
            row_ids.items(), read_reviews(store, row_ids.values()), strict=True
        ):
            predicted = predictions[review_id]
            predicted.check_text(review.text)
            if predicted.labels:
                labels = complete_labels(predicted.labels, file_aspect_ids)
                outputs[row_id] = ModelLabels(labeler.name, labels, predicted.spans)
        if not outputs:
            raise UserError(
                f"No row of {path} has both labels and the review_id of a stored review. Take "
                "the ids from this workspace's dataset, or check --workspace."
            )
        write_model_labels(store, labeler, "", outputs)
    skipped = {
        "unknown review_id": len(predictions) - len(row_ids),
        "no labels": len(row_ids) - len(outputs),
    }
    return LabelSummary(
        labeler.name,
        labelled=len(outputs),
        skipped={reason: count for reason, count in skipped.items() if count},
    )


def remove_labeler(store: Store, name: str) -> LabelSummary:
    if name not in (names := count_model_labelled(store)):
        stored = f"It has: {', '.join(names)}." if names else "It has none."
        raise UserError(f"The store has no labeler {name!r}. {stored}")
    return LabelSummary(name, removed=delete_labeler(store, name))


def write_predictions(store: Store, name: str, path: Path) -> None:
    """Write the labels of the labeler `name` as JSON Lines, in the form that `evaluate` reads."""
    rows = store.connection.execute("SELECT number, review_id FROM reviews ORDER BY number")
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        for batch in batched(rows, _READ_BATCH_SIZE):
            review_ids = dict(batch)
            for row_id, output in read_model_labels(store, review_ids, name).items():
                row = {"review_id": review_ids[row_id], "labels": output.labels}
                spans = {} if output.spans is None else {"spans": output.spans}
                file.write(orjson.dumps(row | spans, option=orjson.OPT_APPEND_NEWLINE))

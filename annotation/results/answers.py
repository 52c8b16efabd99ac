"""Parse annotators' answers from exported tasks, validating what the server does not."""

import re
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from annotation.studio.interface import CHOICES, NOT_MENTIONED, TERM, TERM_LABELS
from mtcom.errors import UserError, format_validation_error
from mtcom.privacy import mask_contacts
from mtcom.records import (
    Answer,
    Label,
    Polarity,
    Span,
    Task,
    aggregate_polarities,
    get_star_polarity,
)
from mtcom.store.connection import Store
from mtcom.store.reviews import find_row_ids, sanitize_text
from mtcom.store.rows import read_reviews

_MAX_ERRORS_SHOWN = 10
# The editor strips whitespace from a term's text and escapes line breaks.
_WHITESPACE = re.compile(r"\s|\\[nr]")


class _LenientModel(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _ResultValue(_LenientModel):
    choices: list[str] | None = None
    labels: list[str] | None = None
    start: int | None = None
    end: int | None = None
    text: str | None = None


class _Result(_LenientModel):
    from_name: str | None = None  # None for a relation result
    value: _ResultValue = _ResultValue()


class _User(_LenientModel):
    id: str


class _Annotation(_LenientModel):
    completed_by: str | _User | None = None
    result: list[_Result] | None = None
    was_cancelled: bool = False
    ground_truth: bool | None = None
    lead_time: float | None = None
    updated_at: datetime | None = None


class _TaskData(_LenientModel):
    review_id: str
    text: str


class _TaskMetadata(_LenientModel):
    suggested_terms: int = 0


class _ExportedTask(_LenientModel):
    id: int = Field(ge=0, lt=2**63)
    data: _TaskData
    annotations: list[_Annotation]
    meta: _TaskMetadata | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None


def read_answers(
    store: Store, exported: Sequence[Any], aspects: Collection[str], project: str | None
) -> tuple[list[Task], list[str]]:
    """Return the valid tasks in `exported`, and an error message for each invalid task."""
    parsed_tasks, errors = [], []
    for raw_task in exported:
        try:
            parsed_tasks.append(_ExportedTask.model_validate(raw_task))
        except ValidationError as error:
            if not isinstance(raw_task, dict) or raw_task.get("annotations") != []:
                task_id = raw_task.get("id") if isinstance(raw_task, dict) else None
                errors.append(f"Task {task_id}: {format_validation_error(error)}")
    row_ids = find_row_ids(store, [task.data.review_id for task in parsed_tasks])
    reviews = zip(row_ids, read_reviews(store, row_ids.values()), strict=True)
    texts = {review_id: review.text for review_id, review in reviews}

    tasks = []
    for task in parsed_tasks:
        review_id = task.data.review_id
        try:
            answers = _parse_task_answers(task, texts.get(review_id), aspects)
            created_at = _format_timestamp(task.created_at)
            updated_at = _format_timestamp(task.updated_at)
        except (ValueError, OverflowError) as error:
            errors.append(f"Task {task.id} (review {review_id}): {error}")
            continue
        if review_id in row_ids:
            key = f"{task.id}/{created_at}/{row_ids[review_id]}"
            tasks.append(Task(key, row_ids[review_id], project, task.id, updated_at, answers))
    return tasks, errors


def raise_task_errors(errors: Sequence[str]) -> None:
    if errors:
        overflow = (
            [f"and {len(errors) - _MAX_ERRORS_SHOWN} more"]
            if len(errors) > _MAX_ERRORS_SHOWN
            else []
        )
        error_list = "\n  ".join([*errors[:_MAX_ERRORS_SHOWN], *overflow])
        raise UserError(
            f"Nothing was stored. Correct these in Label Studio, then export again:\n  {error_list}"
        )


def _format_timestamp(timestamp: datetime | None) -> str:
    return timestamp.astimezone(UTC).isoformat(timespec="microseconds") if timestamp else ""


def _parse_task_answers(
    task: _ExportedTask, text: str | None, aspects: Collection[str]
) -> tuple[Answer, ...]:
    """Return each annotator's latest answer, ignoring skips even if they contain results."""
    submitted = [annotation for annotation in task.annotations if not annotation.was_cancelled]
    if not submitted:
        return ()
    if text is None:
        raise ValueError("this workspace has no such review; check --workspace")
    if text != task.data.text and mask_contacts(text) != mask_contacts(task.data.text):
        raise ValueError(
            "data.text differs from the stored review text, so its offsets are invalid"
        )
    latest_by_annotator = {}
    for annotation in sorted(submitted, key=_get_precedence):
        user = annotation.completed_by
        annotator = sanitize_text(user.id if isinstance(user, _User) else user or "unknown")
        latest_by_annotator[annotator] = annotation
    has_suggested_terms = bool(task.meta and task.meta.suggested_terms)
    return tuple(
        _parse_annotation(annotator, annotation, task.data.text, aspects, has_suggested_terms)
        for annotator, annotation in sorted(latest_by_annotator.items())
    )


def _get_precedence(annotation: _Annotation) -> tuple[bool, str]:
    return bool(annotation.ground_truth), _format_timestamp(annotation.updated_at)


def _parse_annotation(
    annotator: str,
    annotation: _Annotation,
    text: str,
    aspects: Collection[str],
    has_suggested_terms: bool,
) -> Answer:
    """Parse one annotation.

    If it marks no term, `spans` is None (unknown), unless the task `has_suggested_terms` and the
    annotator removed them.
    """
    labels: dict[str, Label] = {}
    terms: dict[tuple[int, int], list[Polarity]] = {}
    for result in annotation.result or ():
        name, value = result.from_name, result.value
        if name == TERM:
            terms.setdefault(_parse_term_offsets(value, text), []).extend(
                _parse_term_polarities(value)
            )
        elif name is not None and name not in aspects:
            expected = ", ".join([*aspects, TERM])
            raise ValueError(f"unexpected result for {name!r}; expected one of {expected}")
        elif name is not None and value.choices != []:
            label = _parse_label(name, value)
            if labels.setdefault(name, label) != label:
                raise ValueError(f"{name} has two different answers in one annotation")
    spans = tuple(
        Span(start, end, None, aggregate_polarities(polarities), "human")
        for (start, end), polarities in sorted(terms.items())
    )
    spans_known = bool(spans or (has_suggested_terms and labels))
    ordered_labels = tuple(labels[aspect] for aspect in aspects if aspect in labels)
    ground_truth, updated_at = _get_precedence(annotation)
    return Answer(
        annotator,
        annotation.lead_time,
        ordered_labels,
        spans if spans_known else None,
        updated_at=updated_at,
        ground_truth=ground_truth,
    )


def _parse_label(aspect: str, value: _ResultValue) -> Label:
    match value.choices:
        case [choice] if choice == NOT_MENTIONED:
            return Label(aspect, None, "not_mentioned", "human")
        case [choice] if choice in CHOICES:
            return Label(aspect, int(choice), get_star_polarity(int(choice)), "human")
    raise ValueError(f"{aspect} has choices {value.choices}; expected one of {', '.join(CHOICES)}")


def _parse_term_polarities(value: _ResultValue) -> list[Polarity]:
    polarities = [polarity for polarity in TERM_LABELS if polarity in (value.labels or ())]
    if not polarities or len(polarities) != len(value.labels or ()):
        raise ValueError(f"a term has labels {value.labels}; expected {', '.join(TERM_LABELS)}")
    return polarities


def _parse_term_offsets(value: _ResultValue, text: str) -> tuple[int, int]:
    """Return the term's (start, end) offsets in `text`, excluding surrounding whitespace."""
    start, end = value.start, value.end
    if start is None or end is None or not 0 <= start < end <= len(text):
        raise ValueError(
            f"term offsets {start}-{end} are outside the {len(text)} characters of text"
        )
    term = text[start:end]
    if not term.strip():
        raise ValueError(f"the term at {start}-{end} contains only whitespace")
    if value.text is not None and _WHITESPACE.sub("", value.text) != _WHITESPACE.sub("", term):
        raise ValueError(
            f"the term {value.text!r} has offsets {start}-{end}, which contain {term!r}"
        )
    return end - len(term.lstrip()), start + len(term.rstrip())

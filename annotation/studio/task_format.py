"""Serialise reviews as Label Studio tasks."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from annotation.studio.interface import NOT_MENTIONED, TERM
from mtcom.records import Label, Review, Span

PhotoPublisher = Callable[[Sequence[Path]], dict[Path, str]]
"""Maps photo paths to URLs that the editor can load."""

MODEL_VERSION = "mtcom"  # constant: the queue shows only the project's `model_version`

_CHOICE_BY_POLARITY = {
    "negative": "2",
    "neutral": "3",
    "positive": "4",
    "not_mentioned": NOT_MENTIONED,
}


def build_tasks(reviews: Sequence[Review], publish_photos: PhotoPublisher) -> list[dict[str, Any]]:
    paths = {photo: Path(photo) for review in reviews for photo in review.photos}
    urls = publish_photos(list(paths.values()))
    return [
        _build_task(review, [urls[paths[photo]] for photo in review.photos]) for review in reviews
    ]


def _build_task(review: Review, image_urls: Sequence[str]) -> dict[str, Any]:
    """Build a task, pre-filled with the labels and spans of `review`, if any."""
    # An empty list of images hangs the editor.
    data = {"review_id": review.review_id, "text": review.text, "images": list(image_urls) or None}
    task: dict[str, Any] = {"data": data, "meta": {"suggested_terms": len(review.spans)}}
    results = [
        *map(_build_choice_result, review.labels),
        *(_build_term_result(span, review.text) for span in review.spans),
    ]
    if results:
        task["predictions"] = [{"model_version": MODEL_VERSION, "result": results}]
    return task


def _build_choice_result(label: Label) -> dict[str, Any]:
    value = {"choices": [str(label.stars or _CHOICE_BY_POLARITY[label.polarity])]}
    return {"from_name": label.aspect, "to_name": "text", "type": "choices", "value": value}


def _build_term_result(span: Span, text: str) -> dict[str, Any]:
    region = {"start": span.start, "end": span.end, "text": text[span.start : span.end]}
    value = region | {"labels": [span.polarity]}
    return {"from_name": TERM, "to_name": "text", "type": "labels", "value": value}

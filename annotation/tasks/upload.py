"""Upload a batch to a server without creating duplicate tasks, even after a failure."""

import logging
from collections.abc import Sequence
from typing import Any

import httpx
import orjson

from annotation.studio.client import Client
from annotation.studio.project import (
    Project,
    create_project,
    find_project,
    get_project,
    list_tasks,
    set_overlap,
)
from annotation.studio.task_format import build_tasks
from annotation.tasks.images import create_photo_publisher
from annotation.tasks.selection import BatchSelector
from mtcom.errors import IncompleteError
from mtcom.progress import show_progress
from mtcom.read_ahead import read_ahead
from mtcom.records import Review
from mtcom.store.connection import Store
from mtcom.taxonomy import Aspect

logger = logging.getLogger(__name__)

_CHUNK_SIZE = 1000
_MAX_ATTEMPTS = 3


def upload_batch(
    client: Client,
    store: Store,
    project_id: int | None,
    aspects: Sequence[Aspect],
    overlap: float | None,
    select_reviews: BatchSelector,
) -> tuple[list[Review], Project]:
    """Return the uploaded reviews and the updated project."""
    project = find_project(client, store, project_id) or create_project(client, store, aspects)
    existing_ids = _deduplicate_tasks(client, project)
    batch = select_reviews(existing_ids)
    publish_photos = create_photo_publisher(client, project)
    chunks = [batch[start : start + _CHUNK_SIZE] for start in range(0, len(batch), _CHUNK_SIZE)]
    task_chunks = (build_tasks(chunk, publish_photos) for chunk in chunks)
    with show_progress() as progress, read_ahead(task_chunks, 1) as prefetched_chunks:
        progress_id = progress.add_task("Sending tasks", total=len(batch))
        for index, tasks in enumerate(prefetched_chunks):
            _import_tasks(client, project, tasks, remaining=len(batch) - index * _CHUNK_SIZE)
            progress.advance(progress_id, len(tasks))
    if overlap is not None:
        set_overlap(client, project, overlap)
    project = get_project(client, project.id)
    if project.task_count != len(existing_ids) + len(batch):
        _deduplicate_tasks(client, project)
        project = get_project(client, project.id)
    return batch, project


def _import_tasks(
    client: Client, project: Project, tasks: list[dict[str, Any]], remaining: int
) -> None:
    """Import `tasks`. A failed request may have written some, so list them before retrying.

    After a timeout the server may still be writing, so the request is not retried.
    """
    for _ in range(_MAX_ATTEMPTS):
        try:
            client.request(
                "POST",
                f"/api/projects/{project.id}/import",
                content=orjson.dumps(tasks),
                headers={"Content-Type": "application/json"},
            )
            return
        except httpx.TransportError as error:
            cause = f"did not respond ({error!r})"
            break
        except httpx.HTTPStatusError as error:
            if not error.response.is_server_error:
                raise
            cause = f"returned HTTP {error.response.status_code}"
            if error.response.status_code != 500:  # gateway error; the server may be writing
                break
        existing_ids = _deduplicate_tasks(client, get_project(client, project.id))
        missing = [task for task in tasks if task["data"]["review_id"] not in existing_ids]
        if not missing:
            return
        remaining -= len(tasks) - len(missing)
        tasks = missing
    raise IncompleteError(
        f"Label Studio {cause}, with up to {remaining} tasks unsent. Run "
        f"`mtcom annotate push --count {remaining}` to continue; it sends no review twice."
    )


def _deduplicate_tasks(client: Client, project: Project) -> set[str]:
    """Return the ids of reviews with a task, deleting untouched duplicates left by late writes."""
    task_by_review: dict[str, dict[str, Any]] = {}
    tasks = list_tasks(client, project)
    for task in sorted(tasks, key=lambda task: (not task["total_annotations"], task["id"])):
        review_id = task["data"].get("review_id")
        if review_id is None or task_by_review.setdefault(str(review_id), task) is task:
            continue
        if not task["total_annotations"] and not task["cancelled_annotations"]:
            logger.info("Removing task %s, a duplicate for review %s", task["id"], review_id)
            client.sdk.tasks.delete(task["id"])
    return set(task_by_review)

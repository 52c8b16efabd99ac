"""Find or create the workspace's project, and list its tasks."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import httpx

from annotation.studio.client import Client
from annotation.studio.interface import render_guidelines, render_label_config
from annotation.studio.task_format import MODEL_VERSION
from mtcom.errors import IncompleteError, UserError
from mtcom.store.checkpoints import read_checkpoint, write_checkpoints
from mtcom.store.connection import Store
from mtcom.taxonomy import Aspect

_MARKER_KEY = "annotation/workspace"
_PAGE_SIZE = 2000


@dataclass(frozen=True)
class Project:
    id: int
    key: str  # unique across servers, and independent of the server's URL
    url: str
    task_count: int


def find_project(client: Client, store: Store, project_id: int | None) -> Project | None:
    """Return project `project_id`, or else the one with the workspace marker in its description."""
    if project_id is not None:
        return get_project(client, project_id)
    marker, project_ids = read_checkpoint(store, _MARKER_KEY), []
    for page in count(1) if marker else ():
        query = {"include": "id,description", "page": page, "page_size": 100}
        body = client.request("GET", "/api/projects/", params=query)
        project_ids += [
            project["id"] for project in body["results"] if marker in (project["description"] or "")
        ]
        if not body["next"]:
            break
    return get_project(client, min(project_ids)) if project_ids else None


def require_project(client: Client, store: Store, project_id: int | None) -> Project:
    if project := find_project(client, store, project_id):
        return project
    raise UserError(
        f"{client.url} has no project for this workspace. Create one with `mtcom annotate push`, "
        "or specify one with --project ID."
    )


def get_project(client: Client, project_id: int) -> Project:
    try:
        body = client.request("GET", f"/api/projects/{project_id}/")
    except httpx.HTTPStatusError as error:
        if error.response.status_code != 404:
            raise
        raise UserError(f"{client.url} has no project {project_id}. Check --project.") from None
    url = f"{client.url}/projects/{project_id}/data"
    return Project(project_id, f"{project_id}/{body['created_at']}", url, body["task_number"])


def create_project(client: Client, store: Store, aspects: Sequence[Aspect]) -> Project:
    """Create the project. The marker is stored first, so a lost response cannot orphan it."""
    marker = read_checkpoint(store, _MARKER_KEY) or f"mtcom-{secrets.token_hex(6)}"
    write_checkpoints(store, {_MARKER_KEY: marker})
    created = client.sdk.projects.create(
        title=f"mtcom {store.workspace.root.resolve().name}"[:50],
        description=f"评论的方面情感标注。请保留此标识：{marker}",
        label_config=render_label_config(aspects),
        expert_instruction=render_guidelines(aspects),
        show_instruction=True,
        model_version=MODEL_VERSION,
    )
    assert created.id is not None
    return get_project(client, created.id)


def set_overlap(client: Client, project: Project, fraction: float) -> None:
    """Assign `fraction` of the tasks to a second annotator. The server selects the tasks."""
    client.sdk.projects.update(
        project.id,
        maximum_annotations=2 if fraction else 1,
        overlap_cohort_percentage=max(1, round(fraction * 100)) if fraction else 100,
    )


def list_tasks(client: Client, project: Project) -> Iterator[dict[str, Any]]:
    """Yield every task. A server may cap the page size below `_PAGE_SIZE`."""
    fields = "id,data,total_annotations,cancelled_annotations"
    query = {"project": project.id, "fields": "task_only", "include": fields}
    page, received_count, task_count = 0, 0, project.task_count
    while received_count < task_count:
        page += 1
        body = client.request(
            "GET", "/api/tasks/", params=query | {"page": page, "page_size": _PAGE_SIZE}
        )
        received_count, task_count = received_count + len(body["tasks"]), body["total"]
        if not body["tasks"] and received_count < task_count:
            raise IncompleteError(
                f"{project.url} listed {received_count:,} of its {task_count:,} tasks. Try again."
            )
        yield from body["tasks"]

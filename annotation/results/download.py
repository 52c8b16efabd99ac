"""Load exported tasks from the server, or from a file exported through its web UI."""

import json
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from annotation.results.answers import read_answers
from annotation.studio.client import TIMEOUT_SECONDS, Client
from annotation.studio.project import Project
from annotation.studio.server import ServerDirectory
from mtcom.errors import IncompleteError, UserError
from mtcom.limits import check_file
from mtcom.progress import show_progress
from mtcom.records import Task
from mtcom.store.connection import Store

_MAX_FILE_MEGABYTES = 2000
_CHUNK_SIZE = 1000


def download_tasks(
    client: Client, store: Store, project: Project, aspects: Collection[str]
) -> tuple[list[Task], list[str]]:
    """Return the valid tasks of `project`, and an error message for each invalid task."""
    tasks: list[Task] = []
    errors: list[str] = []
    with show_progress() as progress:
        progress_id = progress.add_task(
            f"Label Studio is exporting {project.task_count:,} tasks", total=None
        )
        exported = _download_snapshot(client, project)
        progress.update(progress_id, description="Checking answers", total=len(exported))
        for start in range(0, len(exported), _CHUNK_SIZE):
            chunk = exported[start : start + _CHUNK_SIZE]
            chunk_tasks, chunk_errors = read_answers(store, chunk, aspects, project.key)
            tasks += chunk_tasks
            errors += chunk_errors
            progress.advance(progress_id, len(chunk))
    return tasks, errors


def _download_snapshot(client: Client, project: Project) -> Any:
    """Create, download and delete a snapshot, which is the server's fastest export.

    A server with a job queue responds before the snapshot is complete, so its status is polled.
    """
    path = f"/api/projects/{project.id}/exports/"
    snapshot = client.request(
        "POST", path, json={}, timeout=TIMEOUT_SECONDS + project.task_count / 20
    )
    path += str(snapshot["id"])
    try:
        while snapshot["status"] in ("created", "in_progress"):
            time.sleep(0.5)
            snapshot = client.request("GET", path)
        if snapshot["status"] != "completed":
            raise IncompleteError(f"Label Studio failed to export {project.url}. Try again.")
        return client.request("GET", f"{path}/download", params={"exportType": "JSON"})
    finally:
        client.request("DELETE", path)
        if client.served_directory and snapshot.get("md5"):
            # Label Studio deletes only the snapshot's record. Its file is named by its MD5.
            directory = ServerDirectory(client.served_directory.parent).snapshot_directory
            for file in directory.glob(f"{project.id}/*-{snapshot['md5'][:8]}*.json"):
                file.unlink(missing_ok=True)


def read_export_file(path: Path) -> list[Any]:
    hint = "In Label Studio choose Export, then the type JSON."
    check_file(path, _MAX_FILE_MEGABYTES, "Export from the server.")
    try:
        exported = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{path} is not valid JSON ({error}). A CSV export lacks skips and edits. {hint}"
        ) from None
    if not isinstance(exported, list):
        raise UserError(f"{path} is not a list of exported tasks. {hint}")
    if exported and not any(isinstance(task, dict) and "annotations" in task for task in exported):
        raise UserError(
            f"{path} has no `annotations`. A JSON-MIN export lacks skips and edits. {hint}"
        )
    return exported

"""`export`: save annotators' answers to the store."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from annotation.results.answers import raise_task_errors, read_answers
from annotation.results.download import download_tasks, read_export_file
from annotation.results.progress import Disagreement, find_disagreements
from annotation.results.table import check_table_path, write_table
from annotation.studio.client import open_client
from annotation.studio.project import require_project
from mtcom.labels.consensus import compute_consensus, group_answers_by_review
from mtcom.progress import show_status
from mtcom.records import Consensus, Task
from mtcom.store.consensus import read_consensus, write_consensus
from mtcom.store.database import open_store
from mtcom.store.tasks import read_tasks, write_tasks
from mtcom.taxonomy import load_workspace_taxonomy
from mtcom.workspace import StrPath, Workspace


@dataclass(frozen=True)
class ExportSummary:
    """`changed` counts tasks whose answers this export modified; other counts cover the store.

    `kept_deleted` counts annotated tasks that were deleted from the project but retained.
    """

    changed: int
    reviews: int
    answers: int
    labels: int
    spans: int
    kept_deleted: int
    ties: tuple[Disagreement, ...]
    out: Path | None


def export(
    file: StrPath | None = None,
    *,
    out: StrPath | None = None,
    project: int | None = None,
    prune: bool = False,
    workspace: StrPath | None = None,
) -> ExportSummary:
    """Store the answers from `file`, or from the server if it is None, in one transaction.

    Edits and deletions of annotations are applied. The answers of a deleted task are retained
    unless `prune` is set, so that cleaning up a project loses no annotations. If `out` is set, the
    human labels are also written there as a table.
    """
    resolved_workspace = Workspace.from_path(workspace)
    aspects = load_workspace_taxonomy(resolved_workspace).aspect_ids
    output_path = None if out is None else check_table_path(Path(out).expanduser())
    with open_store(resolved_workspace) as store:
        server_project = None
        if file is None:
            with open_client(resolved_workspace, "mtcom annotate export") as client:
                server_project = require_project(client, store, project)
                incoming, errors = download_tasks(client, store, server_project, aspects)
        else:
            with show_status("Checking answers"):
                exported = read_export_file(Path(file).expanduser())
                incoming, errors = read_answers(store, exported, aspects, None)
        raise_task_errors(errors)

        with store.transaction():
            stored_tasks = read_tasks(store)
            incoming_keys = {task.key for task in incoming}
            deleted = [
                task
                for key, task in stored_tasks.items()
                if server_project
                and task.project == server_project.key
                and task.answers
                and key not in incoming_keys
            ]
            incoming += [replace(task, answers=()) for task in deleted if prune]
            updates = _compute_updates(stored_tasks, incoming)
            write_tasks(store, updates.values())
            tasks = (stored_tasks | updates).values()
            changed_tasks = [
                task
                for key, task in updates.items()
                if _has_changed_answers(stored_tasks.get(key), task)
            ]
            answers = group_answers_by_review(tasks)
            stored_consensus = read_consensus(store)
            for row_id, review_answers in answers.items():
                consensus = compute_consensus(review_answers)
                if consensus != stored_consensus.get(row_id, Consensus()):
                    write_consensus(store, row_id, consensus)
            consensus_by_review = read_consensus(store)

        if output_path:
            write_table(output_path, store, consensus_by_review, answers, aspects)
        urls = dict.fromkeys(incoming_keys, server_project.url if server_project else None)
        disputed = [
            task
            for task in tasks
            if task.review in consensus_by_review and consensus_by_review[task.review].disputed
        ]
        conflicts = find_disagreements(store, disputed, consensus_by_review, urls)
        ties = tuple(conflict for conflict in conflicts if conflict.tied)
    return ExportSummary(
        changed=len(changed_tasks),
        reviews=len(consensus_by_review),
        answers=sum(map(len, answers.values())),
        labels=sum(len(consensus.labels) for consensus in consensus_by_review.values()),
        spans=sum(len(consensus.spans) for consensus in consensus_by_review.values()),
        kept_deleted=0 if prune else len(deleted),
        ties=ties,
        out=output_path,
    )


def _compute_updates(stored: Mapping[str, Task], incoming: Iterable[Task]) -> dict[str, Task]:
    """Return the tasks to write, by key.

    A task from the server always overwrites the stored one. A task from a file does so unless the
    stored one is newer.
    """
    updates = {}
    for task in incoming:
        old = stored.get(task.key)
        if old is None:
            if task.answers:
                updates[task.key] = task
        elif task.project or task.updated_at >= old.updated_at:
            new = replace(task, project=task.project or old.project)
            if new != old:
                updates[task.key] = new
    return updates


def _has_changed_answers(old: Task | None, new: Task) -> bool:
    return old is None or old.answers != new.answers

"""`status`: progress, timing and agreement, which Label Studio Community does not report."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from annotation.results.download import download_tasks
from annotation.studio.client import has_server, open_client
from annotation.studio.project import require_project
from mtcom.dataset import SourceAgreement
from mtcom.labels.agreement import compute_krippendorff_alpha, compute_span_f1
from mtcom.labels.audit import compute_source_agreement
from mtcom.labels.consensus import (
    compute_consensus,
    group_answers_by_review,
    group_labels_by_aspect,
)
from mtcom.records import Answer, Consensus, Task
from mtcom.store.connection import Store
from mtcom.store.database import open_store
from mtcom.store.rows import read_reviews
from mtcom.store.tasks import read_tasks
from mtcom.taxonomy import load_workspace_taxonomy
from mtcom.workspace import StrPath, Workspace

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AnnotatorStatistics:
    annotator: str
    answers: int
    median_seconds: float | None


@dataclass(frozen=True)
class AlphaScore:
    """Krippendorff's alpha on polarity, over the `reviews` with two or more annotators."""

    alpha: float | None
    reviews: int


@dataclass(frozen=True)
class Disagreement:
    """An aspect of a review to which annotators assigned different polarities.

    `tied` aspects stay unlabelled. `url` is None for a task that is not on the server.
    """

    review_id: str
    task: int
    url: str | None
    aspect: str
    polarities: tuple[str, ...]
    tied: bool


@dataclass(frozen=True)
class AnnotationStatus:
    """If no server is running, `url` is None and the statistics describe the last export."""

    url: str | None
    tasks: int
    annotated: int
    not_exported: int
    annotators: tuple[AnnotatorStatistics, ...]
    alpha: dict[str, AlphaScore]
    span_f1: float | None
    disagreements: tuple[Disagreement, ...]
    source_agreement: dict[str, SourceAgreement]


def status(*, project: int | None = None, workspace: StrPath | None = None) -> AnnotationStatus:
    """Compute statistics over the server's current answers and the store's. Read-only."""
    resolved_workspace = Workspace.from_path(workspace)
    taxonomy = load_workspace_taxonomy(resolved_workspace)
    url, server_tasks, emails = None, {}, {}
    with open_store(resolved_workspace) as store:
        stored_tasks = read_tasks(store)
        if has_server(resolved_workspace):
            with open_client(resolved_workspace, "mtcom annotate status") as client:
                server_project = require_project(client, store, project)
                downloaded_tasks, errors = download_tasks(
                    client, store, server_project, taxonomy.aspect_ids
                )
                emails = {
                    str(user["id"]): user["email"] for user in client.request("GET", "/api/users/")
                }
            for error in errors:
                logger.warning("%s", error)
            url, server_tasks = server_project.url, {task.key: task for task in downloaded_tasks}
        tasks = [
            *(task for key, task in stored_tasks.items() if key not in server_tasks),
            *server_tasks.values(),
        ]
        answers = group_answers_by_review(tasks)
        consensus_by_review = {
            row_id: compute_consensus(review_answers)
            for row_id, review_answers in answers.items()
            if review_answers
        }
        return AnnotationStatus(
            url=url,
            tasks=len(tasks),
            annotated=sum(bool(task.answers) for task in tasks),
            not_exported=sum(
                task.answers != (stored_tasks[key].answers if key in stored_tasks else ())
                for key, task in server_tasks.items()
            ),
            annotators=_compute_annotator_statistics(answers.values(), emails),
            alpha=_compute_alphas(answers.values(), taxonomy.aspect_ids),
            span_f1=compute_span_f1(answers.values()),
            disagreements=find_disagreements(
                store, tasks, consensus_by_review, dict.fromkeys(server_tasks, url)
            ),
            source_agreement=compute_source_agreement(store, taxonomy, consensus_by_review),
        )


def find_disagreements(
    store: Store,
    tasks: Collection[Task],
    consensus_by_review: Mapping[int, Consensus],
    project_urls: Mapping[str, str | None],
) -> tuple[Disagreement, ...]:
    """List the aspects with conflicting polarities. `project_urls` is keyed by task key."""
    task_by_review = {task.review: task for task in tasks if task.answers}
    disagreements = []
    for row_id, answers in group_answers_by_review(tasks).items():
        for aspect, labels in group_labels_by_aspect(answers).items() if len(answers) > 1 else ():
            polarities = tuple(label.polarity for label in labels)
            if len(set(polarities)) > 1:
                task, (review,) = task_by_review[row_id], read_reviews(store, [row_id])
                project_url = project_urls.get(task.key)
                task_url = project_url and f"{project_url}?task={task.id}"
                tied = aspect in consensus_by_review[row_id].disputed
                review_id = review.review_id or ""
                disagreements.append(
                    Disagreement(review_id, task.id, task_url, aspect, polarities, tied)
                )
    return tuple(
        sorted(disagreements, key=lambda disagreement: (not disagreement.tied, disagreement.task))
    )


def _compute_annotator_statistics(
    reviews: Collection[Sequence[Answer]], emails: Mapping[str, str]
) -> tuple[AnnotatorStatistics, ...]:
    durations_by_annotator: dict[str, list[float | None]] = {}
    for answers in reviews:
        for answer in answers:
            durations_by_annotator.setdefault(answer.annotator, []).append(answer.seconds)
    statistics = []
    for annotator, durations in sorted(durations_by_annotator.items()):
        known_durations = [duration for duration in durations if duration]
        name = emails.get(annotator, f"user {annotator}")
        statistics.append(
            AnnotatorStatistics(
                name, len(durations), median(known_durations) if known_durations else None
            )
        )
    return tuple(statistics)


def _compute_alphas(
    reviews: Collection[Sequence[Answer]], aspects: Sequence[str]
) -> dict[str, AlphaScore]:
    overlapping_labels = [
        group_labels_by_aspect(answers) for answers in reviews if len(answers) > 1
    ]
    alphas = {}
    for aspect in aspects:
        units = [
            [label.polarity for label in labels.get(aspect, ())] for labels in overlapping_labels
        ]
        alphas[aspect] = AlphaScore(
            compute_krippendorff_alpha(units), sum(len(unit) > 1 for unit in units)
        )
    return alphas

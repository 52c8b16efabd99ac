"""`mtcom evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli.shared import (
    DeviceOption,
    JsonOption,
    SplitOption,
    WorkspaceOption,
    run_and_print,
)

if TYPE_CHECKING:
    from models import Evaluation
    from models.scoring.metrics import ClassScores, Scores

SourceOption = Annotated[
    str | None,
    typer.Option(
        metavar="gold|all|SOURCE",
        show_default="gold if the split has gold labels, else all",
        help="The labels to score against.",
    ),
]
WEAK_LABELS_NOTE = (
    "These scores measure agreement with rules or a labeler, not quality: they are not against "
    "gold labels alone. `mtcom annotate` collects gold labels."
)


def evaluate_run(
    run: Annotated[
        Path,
        typer.Argument(
            metavar="RUN|FILE",
            help="A run's directory or name, builtin, or a file of predictions.",
        ),
    ],
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: the dataset that trained the run.")
    ] = None,
    split: SplitOption = "test",
    source: SourceOption = None,
    device: DeviceOption = "auto",
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a run or a file of predictions, beside the majority baseline."""
    import models

    run_and_print(
        lambda: models.evaluate(
            run, data=data, split=split, source=source, device=device, workspace=workspace
        ),
        _render_evaluation,
        as_json,
    )


def _render_evaluation(result: "Evaluation") -> str:
    lines = [WEAK_LABELS_NOTE] if result.reference_labels == "weak" else []
    name = result.run if result.model == "file" else result.model
    lines.append(
        f"{name} for {result.target}, on {result.reviews:,} {result.split} reviews of {result.data}"
    )
    if headline := result.labels or result.terms or result.boundaries:
        lines.append(
            f"Scored against {headline.count:,} {result.reference_labels} "
            f"{'labels' if result.labels else 'terms'}, from {', '.join(headline.sources)}."
        )
    notes = {
        "Left out {:,} reviews that the run was trained on.": result.training_reviews_left_out,
        "Left out {:,} labels that have no stars.": result.labels_left_out,
        "{:,} scored reviews are missing from the file.": result.missing_ids,
        "{:,} ids in the file are unknown in this split, and are ignored.": result.unknown_ids,
        "{:,} labels have no answer, which counts as not_mentioned.": result.labels_unanswered,
    }
    lines += [note.format(count) for note, count in notes.items() if count]
    return "\n".join([*lines, *render_score_lines(result)])


def render_score_lines(scores: "Scores") -> list[str]:
    def render_row(name: str, metrics: "ClassScores") -> str:
        return (
            f"{name:<24}{metrics.count:>8,}{metrics.accuracy:>10.1%}{metrics.macro_f1:>10.1%}"
            f"{metrics.weighted_f1:>13.1%}{metrics.majority_accuracy:>19.1%}"
            f"{metrics.majority_macro_f1:>10.1%}"
        )

    def format_interval(interval: tuple[float, float]) -> str:
        return f"{interval[0]:.1%} to {interval[1]:.1%}"

    lines = []
    for name, class_scores in (("Aspect labels", scores.labels), ("Given terms", scores.terms)):
        if class_scores:
            lines += [
                f"\n{'':<24}   count  accuracy  macro-F1  weighted F1  majority accuracy  macro-F1",
                render_row(name, class_scores),
                *(
                    render_row(f"  source {key}", metrics)
                    for key, metrics in class_scores.by_source.items()
                ),
                *(
                    render_row(f"  aspect {key}", metrics)
                    for key, metrics in class_scores.by_aspect.items()
                ),
                f"95% intervals: accuracy {format_interval(class_scores.accuracy_interval)}, "
                f"macro-F1 {format_interval(class_scores.macro_f1_interval)}",
            ]
    for name, span_scores in (
        ("with polarity (JMASA)", scores.spans),
        ("alone (MATE)", scores.boundaries),
    ):
        if span_scores:
            lines.append(
                f"\nFound terms {name}, against {span_scores.count:,} "
                f"from {', '.join(span_scores.sources)}:\n"
                f"  span micro-F1 {span_scores.micro_f1:.1%} "
                f"(95% interval {format_interval(span_scores.micro_f1_interval)}), "
                f"precision {span_scores.precision:.1%}, recall {span_scores.recall:.1%}"
            )
    return [*lines, ""]

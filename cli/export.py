"""`mtcom export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import mtcom
from cli.build import render_counts
from cli.shared import JsonOption, WorkspaceOption, run_and_print

if TYPE_CHECKING:
    from mtcom.export.workflow import ExportSummary


def export_dataset(
    export_format: Annotated[
        Literal["csv", "jsonl", "semeval", "targets", "multizol"],
        typer.Option(
            "--format",
            case_sensitive=False,
            help="Review-aspect pairs (csv, jsonl), SemEval XML, $T$ files or Multi-ZOL's layout.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")],
    source: Annotated[
        str, typer.Option(metavar="gold|all|SOURCE", help="The labels and spans to write.")
    ] = "all",
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", show_default="<workspace>/dataset", help="The dataset."),
    ] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the dataset's splits in another tool's format."""
    run_and_print(
        lambda: mtcom.export_dataset(
            format=export_format, out=out, source=source, data=data, workspace=workspace
        ),
        _render_summary,
        as_json,
    )


def _render_summary(summary: "ExportSummary") -> str:
    names = ", ".join(path.name for path in summary.files)
    sections = {"Labels": summary.labels, "Spans": summary.spans, "Skipped": summary.skipped}
    return "\n".join([f"Wrote {names} to {summary.directory}", *render_counts(sections)])

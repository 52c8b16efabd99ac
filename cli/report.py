"""`mtcom report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cli.shared import JsonOption, WorkspaceOption, run_and_print

if TYPE_CHECKING:
    from mtcom.report.page import ReportSummary

LanguageOption = Annotated[
    Literal["zh", "en"] | None,
    typer.Option(
        case_sensitive=False, show_default="that of the reviews", help="The output's language."
    ),
]


def generate_report(
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", show_default="<workspace>/dataset", help="The dataset."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", show_default="<workspace>/report.html", help="The output file."
        ),
    ] = None,
    language: LanguageOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write one self-contained HTML page about the dataset."""
    from mtcom.report.page import write_report

    run_and_print(
        lambda: write_report(data=data, out=out, language=language, workspace=workspace),
        _render_summary,
        as_json,
    )


def _render_summary(summary: "ReportSummary") -> str:
    return f"Wrote a report on {summary.reviews:,} reviews to {summary.path}. Open it in a browser."

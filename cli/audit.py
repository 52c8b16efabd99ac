"""`mtcom audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cli.shared import DeviceOption, JsonOption, WorkspaceOption, run_and_print

if TYPE_CHECKING:
    from models import Audit

_MAX_LISTED = 20
_EXCERPT_LENGTH = 60


def audit_labels(
    run: Annotated[
        str, typer.Option("--run", metavar="RUN", help="The run that checks the labels.")
    ] = "builtin",
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", show_default="<workspace>/dataset")
    ] = None,
    split: Annotated[
        Literal["train", "validation", "test"] | None,
        typer.Option(case_sensitive=False, show_default="all", help="Check only this split."),
    ] = None,
    source: Annotated[
        str, typer.Option(metavar="gold|all|SOURCE", help="The labels to check.")
    ] = "all",
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the full list, as .csv, .jsonl or .parquet."),
    ] = None,
    device: DeviceOption = "auto",
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the dataset's labels that are most likely wrong."""
    import models

    run_and_print(
        lambda: models.audit(
            run, data=data, split=split, source=source, out=out, device=device, workspace=workspace
        ),
        _render_audit,
        as_json,
    )


def _render_audit(audit: "Audit") -> str:
    lines = [
        f"{audit.run.name} contradicts {len(audit.suspects):,} of the {audit.labels:,} labels "
        f"that it checked in {audit.data}"
    ]
    if audit.training_reviews_left_out:
        lines.append(f"Left out {audit.training_reviews_left_out:,} reviews that it trained on.")
    if audit.labels_left_out:
        lines.append(f"Left out {audit.labels_left_out:,} labels that it did not learn.")
    for suspect in audit.suspects[:_MAX_LISTED]:
        excerpt = suspect.text[:_EXCERPT_LENGTH] + "…" * (len(suspect.text) > _EXCERPT_LENGTH)
        lines += [
            f"  {suspect.review_id}  {suspect.aspect}: {suspect.label} ({suspect.source}, "
            f"{suspect.label_probability:.1%}), predicted {suspect.predicted} "
            f"({suspect.confidence:.0%})",
            f"    {excerpt!r}",
        ]
    if audit.out:
        lines.append(f"Wrote {audit.out}")
    elif len(audit.suspects) > _MAX_LISTED:
        lines.append(f"These are the {_MAX_LISTED} least probable. --out FILE writes all.")
    return "\n".join(lines)

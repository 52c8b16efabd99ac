"""`mtcom build`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import mtcom
from cli.shared import JsonOption, WorkspaceOption, run_and_print

if TYPE_CHECKING:
    from mtcom.build.pipeline import BuildSummary


def build_dataset(
    balance: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Keep at most N reviews per rating.")
    ] = None,
    min_photos: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            show_default="3, except for annotated reviews",
            help="Exclude reviews with fewer usable photos.",
        ),
    ] = None,
    labels: Annotated[
        Literal["evidence", "paper"],
        typer.Option(help="Each aspect's strongest source, or the review's stars for each tag."),
    ] = "evidence",
    split_by: Annotated[
        Literal["review", "shop"], typer.Option(help="With `shop`, no shop is in two splits.")
    ] = "review",
    seed: Annotated[int, typer.Option(help="Seed for balancing and splitting.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", show_default="<workspace>/dataset", help="The output directory."
        ),
    ] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the dataset: Parquet files, a manifest and a card."""
    run_and_print(
        lambda: mtcom.build_dataset(
            balance=balance,
            min_photos=min_photos,
            labels=labels,
            seed=seed,
            split_by=split_by,
            out=out,
            workspace=workspace,
        ),
        _render_summary,
        as_json,
    )


def _render_summary(summary: "BuildSummary") -> str:
    from mtcom.dataset import EXCLUSION_REASONS

    manifest, counts = summary.manifest, summary.manifest.counts
    sections: dict[str, Mapping[Any, int]] = {
        "Left out": {
            EXCLUSION_REASONS[reason]: count for reason, count in manifest.left_out.items()
        },
        "Splits": counts.splits,
        "Stars": counts.stars,
        "Labels": counts.labels,
        "Spans": counts.spans,
        "Labelers": {labeler.name: labeler.reviews for labeler in manifest.labelers},
        "Overlap": manifest.overlap,
    }
    heading = (
        f"Wrote {counts.reviews:,} of {counts.store:,} reviews, with {counts.photos:,} photos, "
        f"to {summary.folder}"
    )
    lines = [heading, *render_counts(sections)]
    if manifest.withheld:
        lines.append(f"  Withheld  {', '.join(manifest.withheld)}")
    return "\n".join(lines)


def render_counts(sections: Mapping[str, Mapping[Any, int]]) -> Iterator[str]:
    """Yield one line for each of `sections` that has a non-zero count."""
    for title, values in sections.items():
        if any(values.values()):
            entries = "; ".join(f"{name}: {count:,}" for name, count in values.items() if count)
            yield f"  {title:<9} {entries}"

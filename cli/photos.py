"""`mtcom photos`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cli.shared import JsonOption, WorkspaceOption, run_and_print

if TYPE_CHECKING:
    from crawler.photos.download import PhotoSummary

_MAX_LISTED_REASONS = 10


def fetch_photos(
    balance: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Fetch only what `mtcom build --balance N` would keep."
        ),
    ] = None,
    min_photos: Annotated[
        int | None, typer.Option(min=0, show_default="3", help="That build's --min-photos.")
    ] = None,
    labels: Annotated[
        Literal["evidence", "paper"], typer.Option(help="That build's --labels.")
    ] = "evidence",
    seed: Annotated[int, typer.Option(help="That build's --seed.")] = 0,
    size: Annotated[int, typer.Option(help="The shorter side, in pixels. Never upscales.")] = 384,
    delay: Annotated[float, typer.Option(help="Seconds between requests to one host.")] = 0.1,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST", help="A private host to fetch from too. Repeat for several."),
    ] = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Also retry permanently failed photos.")
    ] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Download the photos that are still missing, and repair corrupt ones."""
    from crawler.photos.download import download_photos

    run_and_print(
        lambda: download_photos(
            balance=balance,
            min_photos=min_photos,
            labels=labels,
            seed=seed,
            size=size,
            delay=delay,
            allow_hosts=allow_host or (),
            retry_failed=retry_failed,
            workspace=workspace,
        ),
        _render_summary,
        as_json,
    )


def _render_summary(summary: "PhotoSummary") -> str:
    lines = [f"Downloaded {summary.downloaded:,} photos. The store has {summary.stored:,}."]
    if summary.reasons:
        lines.append(f"{summary.failed:,} failed permanently, and {summary.missing:,} transiently:")
        reasons = [f"{count:>9,}  {reason}" for reason, count in summary.reasons.items()]
        lines += reasons[:_MAX_LISTED_REASONS]
        if len(reasons) > _MAX_LISTED_REASONS:
            lines.append(
                f"and {len(reasons) - _MAX_LISTED_REASONS:,} more reasons, which --json lists."
            )
    if summary.failed_before:
        lines.append(
            f"{summary.failed_before:,} failed in earlier runs; --retry-failed retries them."
        )
    return "\n".join(lines)

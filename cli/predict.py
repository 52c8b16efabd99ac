"""`mtcom predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli.importing import parse_columns
from cli.report import LanguageOption
from cli.shared import DeviceOption, JsonOption, RunArgument, WorkspaceOption, run_and_print
from mtcom.errors import UserError

if TYPE_CHECKING:
    from models import FilePredictions, Prediction
    from models.prediction.attention import AttentionSummary


def predict_reviews(
    run: RunArgument,
    text: Annotated[str | None, typer.Option(help="One review.")] = None,
    photo: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A photo of that review. Repeatable.")
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A tag of that review. Repeatable.")] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--input",
            metavar="PATH",
            help="A table of reviews, or a directory of them. Repeatable.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A workbook (.xlsx), or predictions: .csv, .parquet or .jsonl."
        ),
    ] = None,
    page: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="An HTML page of urgent reviews, changes, and complaints by shop and month.",
        ),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="The first day or month, as in 2021-06.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="The last day or month, inclusive.")
    ] = None,
    language: LanguageOption = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=NAME", help="As for `mtcom import`.")
    ] = None,
    rating_scale: Annotated[
        int | None, typer.Option(metavar="N", help="As for `mtcom import`.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="As for `mtcom import`.")
    ] = None,
    aspect: Annotated[
        list[str] | None,
        typer.Option(help="An aspect, or a term in the text, to classify. Repeatable."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the words and photos that the model attended to.")
    ] = False,
    device: DeviceOption = "auto",
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Predict labels for one review, or for every row of tables. Rerun to resume."""
    import models

    is_single_review = text is not None or photo or tag
    file_options = (files, out, page, since, until, language, column, rating_scale, encoding)
    if is_single_review and not any(file_options):
        run_and_print(
            lambda: models.predict(
                run,
                text=text or "",
                photos=photo or (),
                tags=tag or (),
                aspects=aspect or (),
                explain=explain,
                device=device,
                workspace=workspace,
            ),
            lambda prediction: _render_prediction(prediction, photo or ()),
            as_json,
        )
    elif files and not is_single_review:
        run_and_print(
            lambda: models.predict_file(
                run,
                files,
                out,
                page=page,
                since=since,
                until=until,
                language=language,
                aspects=aspect or (),
                explain=explain,
                columns=parse_columns(column or []),
                rating_scale=rating_scale,
                encoding=encoding,
                device=device,
                workspace=workspace,
            ),
            _render_file,
            as_json,
        )
    else:
        raise UserError(
            "Give either --text (with any --photo and --tag), or --input with --out or --page."
        )


def _render_prediction(prediction: "Prediction", photos: Sequence[Path]) -> str:
    lines = [
        f"{label.aspect:<14}{label.polarity:<15}"
        f"{f'{label.stars} of 5 stars  ' if label.stars else ''}"
        f"confidence {label.confidence:.0%}{_render_attention(label.attention, photos)}"
        for label in prediction.labels
    ]
    lines += [
        f"{f'[{span.start}:{span.end}]':<14}{span.polarity or 'term':<15}"
        f"confidence {span.confidence:.0%}  {span.text}{_render_attention(span.attention, photos)}"
        for span in prediction.spans
    ]
    return "\n".join(lines) or "No aspect or term found. Specify one with --aspect."


def _render_attention(attention: "AttentionSummary | None", photos: Sequence[Path]) -> str:
    lines = ""
    if attention and attention.words:
        words = ", ".join(f"{word.text} {word.weight:.1%}" for word in attention.words)
        lines += f"\n  words: {words}"
    if attention and (photo_index := attention.photo) is not None:
        lines += f"\n  photo: {photos[photo_index]} {attention.photos[photo_index]:.1%}"
    return lines


def _render_file(result: "FilePredictions") -> str:
    lines = [f"Wrote {result.rows:,} rows to {result.out}."] if result.out else []
    if result.page:
        lines.append(f"Wrote a page about {result.reviews:,} reviews to {result.page}.")
    if len(result.files) > 1:
        lines.append(f"Read {len(result.files):,} files, {result.files[0]} to {result.files[-1]}.")
    lines += [f"  {field:<11} <- {', '.join(names)}" for field, names in result.columns.items()]
    if result.reviews is not None:
        lines.append(f"Urgent reviews: {result.urgent:,}. Significant changes: {result.changes:,}.")
        if repeat_count := result.rows - result.reviews:
            lines.append(f"{repeat_count:,} rows repeat an earlier review, and count once.")
    if result.rows_unanswered:
        lines.append(f"{result.rows_unanswered:,} rows are blank or mention no aspect.")
    if result.photos or result.photos_skipped:
        lines.append(f"Used {result.photos:,} photos, and skipped {result.photos_skipped:,}.")
    lines += [f"  {count:,} {note}" for note, count in result.notes.items()]
    if not result.page and result.columns.keys() & {"shop", "shop_name"}:
        lines.append("With --page shops.html, it also writes a page by shop, aspect and month.")
    return "\n".join(lines)

"""`mtcom import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cli.shared import JsonOption, WorkspaceOption, run_and_print
from mtcom.errors import UserError

if TYPE_CHECKING:
    from mtcom.import_removal import RemovalSummary
    from mtcom.importing import ImportedFile, ImportSummary

_MAX_VALUE_LENGTH = 100
_DRY_RUN_NOTICE = "This was a dry run: nothing was changed."
_KEPT_ANNOTATED = "kept, because they were annotated or sent to annotators"


def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", show_default=False)],
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=NAME",
            help="A field's column, by name or by position from 1; FIELD= omits it. Fields: "
            "id, shop, shop_name, text, rating, tags, photos, time, polarity, scores, "
            "aspect, term.",
        ),
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ASPECT=COLUMN", help="The column of an aspect's labels; ASPECT= omits it."
        ),
    ] = None,
    split: Annotated[
        Literal["train", "validation", "test"] | None,
        typer.Option(help="Assign the rows to this split of a published benchmark."),
    ] = None,
    rating_scale: Annotated[
        int | None,
        typer.Option(metavar="N", help="The highest possible rating, such as 5, 10 or 50."),
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The text encoding, such as gb18030, big5 or cp1252."),
    ] = None,
    photo_folder: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The photo directory. Default: the file's directory."),
    ] = None,
    site: Annotated[
        str | None,
        typer.Option(
            metavar="PROFILE", help="The site profile that reads HAR files and responses."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the columns and first rows, and change nothing.")
    ] = False,
    remove: Annotated[
        bool,
        typer.Option("--remove", help="Undo the import of each FILE, or of a hash from `status`."),
    ] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read saved reviews and public corpora into the store. Never uses the network.

    Takes CSV, TSV, Excel, JSON, JSON Lines and Parquet tables, a browser's HAR file, saved
    responses, and public corpora such as ASAP, AI Challenger, SemEval, MAMS and Multi-ZOL.
    Importing a file again with other options replaces its earlier reading.
    """
    if remove:
        from mtcom.import_removal import remove_imports

        run_and_print(
            lambda: remove_imports(files, dry_run=dry_run, workspace=workspace),
            _render_removal,
            as_json,
        )
        return
    from mtcom import importing

    def run_import() -> "ImportSummary":
        columns = parse_columns(column or [])
        labels = _parse_assignments("--label", label or [], "ASPECT=COLUMN", "service=服务")
        is_table = bool(columns or labels)
        response_paths = [
            path for path in files if not is_table and _contains_responses(path, site, encoding)
        ]
        if response_paths and split:
            raise UserError(
                f"{response_paths[0]} contains site responses, not a benchmark split. Omit --split."
            )
        imported_files: list[ImportedFile] = []
        if other_paths := [path for path in files if path not in response_paths]:
            imported_files += importing.import_files(
                other_paths,
                columns=columns,
                labels=labels,
                split=split,
                rating_scale=rating_scale,
                encoding=encoding,
                photo_folder=photo_folder,
                dry_run=dry_run,
                workspace=workspace,
            ).files
        imported_files += [
            _import_responses(path, site, dry_run, workspace) for path in response_paths
        ]
        return importing.ImportSummary.from_files(imported_files, dry_run)

    run_and_print(run_import, _render_summary, as_json)


def parse_columns(options: list[str]) -> dict[str, str]:
    """Parse `--column FIELD=NAME` options into a mapping from field to column name."""
    columns = _parse_assignments("--column", options, "FIELD=NAME", "text=评论")
    return {field.lower(): name for field, name in columns.items()}


def _parse_assignments(flag: str, options: list[str], form: str, example: str) -> dict[str, str]:
    assignments: dict[str, str] = {}
    for option in options:
        key, separator, value = map(str.strip, option.partition("="))
        if not separator or key in assignments:
            raise UserError(f"{flag} {option}: expected {form}, once for each, as in {example}.")
        assignments[key] = value
    return assignments


def _contains_responses(path: Path, site: str | None, encoding: str | None) -> bool:
    from mtcom.readers.formats import is_json

    is_har = path.suffix.lower() == ".har"
    if encoding and not is_har and not site:  # `encoding` applies to tables and corpora only
        return False
    if not (path.is_file() and (is_har or is_json(path))):
        return False
    from crawler.saved_responses import contains_responses

    return site is not None or contains_responses(path)


def _import_responses(
    path: Path, site: str | None, dry_run: bool, workspace: Path | None
) -> "ImportedFile":
    from crawler.saved_responses import import_responses
    from mtcom.importing import ImportedFile

    saved = import_responses(path, site=site, dry_run=dry_run, workspace=workspace)
    return ImportedFile(
        path=path,
        format="responses",
        rows=saved.new + saved.known,
        new=saved.new,
        known=saved.known,
        photos=saved.photos,
        notes={f"skipped: {reason}": count for reason, count in saved.skipped.items()},
        replaced=saved.replaced,
        kept_annotated=saved.kept_annotated,
        preview=saved.preview,
    )


def _render_summary(summary: "ImportSummary") -> str:
    return "\n".join([*map(_render_file, summary.files), *[_DRY_RUN_NOTICE] * summary.dry_run])


def _render_file(file: "ImportedFile") -> str:
    counts = {"labels": file.labels, "spans": file.spans, "photos": file.photos}
    extra_counts = "".join(f"; {count:,} {name}" for name, count in counts.items() if count)
    lines = [
        f"{file.path} ({file.format}): {file.rows:,} reviews, {file.new:,} new and "
        f"{file.known:,} repeated or already stored{extra_counts}"
    ]
    for field, names in file.columns.items():
        scale = (
            f" (out of {file.rating_scale:g})" if field == "rating" and file.rating_scale else ""
        )
        lines.append(f"  {field:<11} <- {', '.join(names)}{scale}")
    if file.unread:
        lines.append(f"  not read: {', '.join(file.unread)}")
    lines += [f"  {count:,} {note}" for note, count in file.notes.items()]
    if file.adopted_taxonomy:
        lines.append(f"  the workspace's taxonomy is a copy of {file.adopted_taxonomy}")
    if file.replaced:
        lines.append(f"  {file.replaced:,} reviews of the file's earlier reading replaced")
    if file.kept_annotated:
        lines.append(f"  {file.kept_annotated:,} reviews of the earlier reading {_KEPT_ANNOTATED}")
    for position, row in enumerate(file.preview, 1):
        lines.append(f"  review {position}")
        lines += [f"    {name:<11} {_format_value(value)}" for name, value in row.items()]
    return "\n".join(lines)


def _format_value(value: object) -> str:
    """Return `value` on one short line, with no control character that a terminal would run."""
    if isinstance(value, list):
        value = ", ".join(
            " ".join(str(part) for part in item.values() if part is not None)
            if isinstance(item, dict)
            else item
            for item in value
        )
    text = str(value)
    text = text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}…"
    return "".join(character if character.isprintable() else " " for character in text)


def _render_removal(summary: "RemovalSummary") -> str:
    lines = []
    for file in summary.files:
        lines.append(f"{file.path}: {file.removed:,} reviews removed")
        if file.kept_shared:
            lines.append(f"  {file.kept_shared:,} kept, because another source has them")
        if file.kept_annotated:
            lines.append(f"  {file.kept_annotated:,} {_KEPT_ANNOTATED}")
    return "\n".join([*lines, *[_DRY_RUN_NOTICE] * summary.dry_run])

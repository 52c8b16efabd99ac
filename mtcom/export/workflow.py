"""`export_dataset`: stream each split through a format's writer into one directory."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from mtcom.dataset import TAXONOMY, Dataset, open_dataset
from mtcom.errors import UserError
from mtcom.export import pairs, samples, semeval
from mtcom.export.context import PHOTO_DIRECTORY, PHOTO_NAME, ExportContext, Row
from mtcom.limits import MAX_MANIFEST_MEGABYTES, check_file
from mtcom.progress import show_progress
from mtcom.records import DATASET_SCHEMA, GOLD_SOURCES, SOURCES, SPLITS, Split
from mtcom.swap import atomic_swap
from mtcom.taxonomy import load_taxonomy
from mtcom.workspace import StrPath, Workspace

ExportFormat = Literal["csv", "jsonl", "semeval", "targets", "multizol"]

_RECORD = "export.json"
_BATCH_SIZE = 1024  # rows converted to Python objects at a time


class _Writer(NamedTuple):
    write: Callable[[Path, Iterable[Row], ExportContext], None]
    suffix: str
    columns: Collection[str]


_TEXT_COLUMNS = ("review_id", "text", "labels", "spans", "spans_complete")
_WRITERS: dict[ExportFormat, _Writer] = {
    "csv": _Writer(pairs.write_csv_pairs, "csv", DATASET_SCHEMA.names),
    "jsonl": _Writer(pairs.write_jsonl_pairs, "jsonl", DATASET_SCHEMA.names),
    "semeval": _Writer(semeval.write_semeval, "xml", _TEXT_COLUMNS),
    "targets": _Writer(samples.write_targets, "txt", _TEXT_COLUMNS),
    "multizol": _Writer(samples.write_multizol, "txt", (*_TEXT_COLUMNS, "photos")),
}


@dataclass(frozen=True)
class ExportSummary:
    """`labels` and `spans` count what was written, by source; `skipped` the rest, by reason."""

    directory: Path
    format: ExportFormat
    files: tuple[Path, ...]
    labels: dict[str, int]
    spans: dict[str, int]
    skipped: dict[str, int]


class _ExportRecord(BaseModel):
    """The content of `export.json`, which marks a directory as an export."""

    format: ExportFormat
    dataset_fingerprint: str
    files: tuple[str, ...]
    labels: dict[str, int]
    spans: dict[str, int]
    skipped: dict[str, int]


def export_dataset(
    *,
    format: ExportFormat,
    out: StrPath,
    source: str = "all",
    data: StrPath | None = None,
    workspace: StrPath | None = None,
) -> ExportSummary:
    """Write one file per split of the dataset `data` to `out`, replacing an earlier export.

    `source` selects the labels and spans: `all`, `gold`, or the name of one source.
    """
    if format not in _WRITERS:
        raise UserError(f"--format must be one of {', '.join(_WRITERS)}, got {format!r}.")
    sources = _resolve_sources(source)
    resolved_workspace, directory = Workspace.from_path(workspace), Path(out).expanduser()
    dataset = open_dataset(data or resolved_workspace.dataset)
    if directory.resolve() in (resolved_workspace.root.resolve(), dataset.folder.resolve()):
        raise UserError(f"--out {directory} is the workspace or the dataset. Use a new directory.")
    writer, taxonomy = _WRITERS[format], load_taxonomy(dataset.taxonomy)
    with atomic_swap(directory, lambda: _list_managed_files(directory, format)) as staging:
        context = ExportContext(staging, taxonomy)
        names = {split: f"{split}.{writer.suffix}" for split in SPLITS if dataset.files(split)}
        for split, name in names.items():
            rows = _iter_rows(dataset, split, writer.columns)
            writer.write(staging / name, _filter_sources(rows, sources, context), context)
        if not (context.labels or context.spans):
            raise UserError(
                f"The dataset has no label or span that --format {format} can hold with --source "
                f"{source}. Choose another format or source, or add labels and build again."
            )
        (staging / TAXONOMY).write_bytes(taxonomy.to_toml().encode())
        record = _ExportRecord(
            format=format,
            dataset_fingerprint=dataset.fingerprint,
            files=tuple(sorted(path.name for path in staging.iterdir() if path.is_file())),
            labels={name: context.labels[name] for name in SOURCES if context.labels[name]},
            spans={name: context.spans[name] for name in SOURCES if context.spans[name]},
            skipped=+context.skipped,
        )
        (staging / _RECORD).write_bytes(f"{record.model_dump_json(indent=2)}\n".encode())
    paths = tuple(directory / name for name in names.values())
    return ExportSummary(directory, format, paths, record.labels, record.spans, record.skipped)


def _resolve_sources(source: str) -> Collection[str]:
    choices: dict[str, Collection[str]] = {"all": SOURCES, "gold": GOLD_SOURCES}
    choices |= {name: (name,) for name in SOURCES}
    if source not in choices:
        raise UserError(f"--source must be one of {', '.join(choices)}, got {source!r}.")
    return choices[source]


def _iter_rows(dataset: Dataset, split: Split, columns: Collection[str]) -> Iterator[Row]:
    with show_progress() as progress:
        bar = progress.add_task(f"Exporting {split}", total=dataset.manifest.counts.splits[split])
        for table in dataset.batches(split, list(columns)):
            for batch in table.to_batches(_BATCH_SIZE):
                yield from batch.to_pylist()
            progress.advance(bar, len(table))


def _filter_sources(
    rows: Iterable[Row], sources: Collection[str], context: ExportContext
) -> Iterator[Row]:
    for row in rows:
        for column in ("labels", "spans"):
            selected = [annotation for annotation in row[column] if annotation["source"] in sources]
            if skipped_count := len(row[column]) - len(selected):
                context.skipped[f"{column} of other sources"] += skipped_count
                row[column] = selected
                row["spans_complete"] = row["spans_complete"] and column != "spans"
        yield row


def _list_managed_files(directory: Path, export_format: ExportFormat) -> list[str]:
    """Return the files of the earlier export in `directory`, which must have the same format."""
    path = directory / _RECORD
    if not path.exists():
        return []
    check_file(path, MAX_MANIFEST_MEGABYTES)
    try:
        record = _ExportRecord.model_validate_json(path.read_bytes())
    except ValidationError:
        raise UserError(f"{path} was not written by mtcom. Choose another --out.") from None
    if record.format != export_format:
        raise UserError(f"{directory} contains a {record.format} export. Choose another --out.")
    photos = (path.name for path in (directory / PHOTO_DIRECTORY).glob("*.jpg"))
    return [
        _RECORD,
        *record.files,
        *(f"{PHOTO_DIRECTORY}/{name}" for name in photos if PHOTO_NAME.fullmatch(name)),
    ]

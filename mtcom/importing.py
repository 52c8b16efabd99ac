"""Read saved reviews and public corpora into the store."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mtcom.atomic import atomic_write
from mtcom.errors import UserError
from mtcom.import_preview import PREVIEW_ROW_COUNT, make_preview
from mtcom.limits import check_file
from mtcom.progress import show_progress
from mtcom.read_ahead import read_ahead
from mtcom.readers.files import read_file
from mtcom.readers.local_photos import LocalPhotoImporter, PhotoReferences, extract_photo_references
from mtcom.readers.options import ReadOptions
from mtcom.readers.sheet import ReadReport
from mtcom.records import SPLITS, Split
from mtcom.store.batches import Columns
from mtcom.store.connection import Store
from mtcom.store.imports import compute_file_hash
from mtcom.store.loading import is_empty, load_batches, open_store_for_import
from mtcom.store.masking import load_mask_function
from mtcom.store.recording import record_import
from mtcom.store.reviews import pack_table
from mtcom.workspace import StrPath, Workspace, to_paths


@dataclass(frozen=True)
class ImportedFile:
    """The result of importing one file.

    `rows` counts the reviews read: `new` ones, and those `known` from this file or an earlier one.
    `labels` and `spans` count the corpus annotations, and `photos` the photos read from disk.
    `columns` maps each field to its source columns, and `unread` lists the other columns. `notes`
    counts skipped or modified values by reason. `replaced` counts the reviews of the file's earlier
    reading that this one replaced, and `kept_annotated` those that remain for their annotations.
    `preview` has the first rows of a dry run. `adopted_taxonomy` is the file that became the
    workspace's taxonomy.
    """

    path: Path
    format: str
    rows: int
    new: int
    known: int
    labels: int = 0
    spans: int = 0
    photos: int = 0
    columns: dict[str, list[str]] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)
    rating_scale: float | None = None
    notes: dict[str, int] = field(default_factory=dict)
    replaced: int = 0
    kept_annotated: int = 0
    preview: list[dict[str, Any]] = field(default_factory=list)
    adopted_taxonomy: Path | None = None


@dataclass(frozen=True)
class ImportSummary:
    files: tuple[ImportedFile, ...]
    new: int
    known: int
    dry_run: bool = False

    @classmethod
    def from_files(cls, files: Sequence[ImportedFile], dry_run: bool = False) -> "ImportSummary":
        new_count, known_count = sum(file.new for file in files), sum(file.known for file in files)
        return cls(tuple(files), new_count, known_count, dry_run)


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """The arguments of `import_files` that determine a file's reviews. The store records them."""

    columns: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    split: Split | None = None
    rating_scale: float | None = None
    encoding: str | None = None
    photo_folder: StrPath | None = None

    @property
    def photo_directory(self) -> Path | None:
        return Path(self.photo_folder) if self.photo_folder else None

    def make_read_options(self, workspace: Workspace, *, has_reviews: bool) -> ReadOptions:
        has_taxonomy = workspace.taxonomy.exists()
        return ReadOptions(
            columns=self.columns,
            label_columns=self.labels,
            rating_scale=self.rating_scale,
            encoding=self.encoding,
            taxonomy_path=workspace.taxonomy if has_taxonomy else None,
            may_adopt_taxonomy=not (has_taxonomy or has_reviews),
        )


def import_files(
    paths: StrPath | Iterable[StrPath],
    *,
    columns: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
    split: Split | None = None,
    rating_scale: float | None = None,
    encoding: str | None = None,
    photo_folder: StrPath | None = None,
    dry_run: bool = False,
    workspace: StrPath | None = None,
) -> ImportSummary:
    """Import each file in `paths` atomically, stopping at the first one that is rejected.

    `columns` maps a field, and `labels` an aspect, to a column name, to a 1-based column index, or
    to "" to omit it. `split` assigns the rows to that split of a published benchmark.
    `rating_scale` is the maximum rating, and `encoding` a codec name. `photo_folder` is the
    directory of the photos that are outside the file's directory. Other arguments for a file that
    is already imported replace its earlier reading. With `dry_run`, nothing is stored.
    """
    files = to_paths(paths)
    resolved_workspace = Workspace.from_path(workspace)
    if rating_scale is None and resolved_workspace.taxonomy.exists():
        from mtcom.taxonomy import load_workspace_taxonomy

        rating_scale = load_workspace_taxonomy(resolved_workspace).rating_scale
    options = ImportOptions(
        columns=dict(columns or {}),
        labels=dict(labels or {}),
        split=split,
        rating_scale=None if rating_scale is None else float(rating_scale),
        encoding=encoding,
        photo_folder=photo_folder and Path(photo_folder).expanduser().absolute(),
    )
    _validate_inputs(files, options, resolved_workspace)
    imported_files: list[ImportedFile] = []
    for path in files:
        try:
            with open_store_for_import(resolved_workspace, dry_run=dry_run) as store:
                imported_files.append(_import_file(store, path, options, dry_run))
        except UserError as error:
            has_imported = imported_files and not dry_run
            detail = f" Files imported before it: {len(imported_files)}." if has_imported else ""
            raise UserError(f"{error}\nNothing was imported from this file.{detail}") from error
    return ImportSummary.from_files(imported_files, dry_run)


def _validate_inputs(files: list[Path], options: ImportOptions, workspace: Workspace) -> None:
    for path in files:
        check_file(path)
    if options.split not in (None, *SPLITS):
        raise UserError(f"--split must be one of {', '.join(SPLITS)}, not {options.split!r}.")
    if options.photo_directory and not options.photo_directory.is_dir():
        raise UserError(
            f"--photo-folder {options.photo_directory} is not a directory. Check the path."
        )
    options.make_read_options(workspace, has_reviews=True)  # validates the other options


def _import_file(store: Store, path: Path, options: ImportOptions, dry_run: bool) -> ImportedFile:
    report = ReadReport()
    read_options = options.make_read_options(store.workspace, has_reviews=not is_empty(store))
    photos = LocalPhotoImporter(store, path, options.photo_directory, report.notes)
    mask_text = load_mask_function(store)
    counts = Counter[str]()
    preview: list[dict[str, Any]] = []

    def prepare_batch(table: pa.Table) -> tuple[pa.Table, PhotoReferences]:
        for name in {"labels", "spans"} & {*table.column_names}:
            counts[name] += len(pc.list_flatten(table[name]))
        table, references = extract_photo_references(table)
        if dry_run:
            preview.extend(make_preview(table[: PREVIEW_ROW_COUNT - len(preview)].to_pylist()))
        return pack_table(table, mask_text), references

    def iter_store_batches(
        prepared_batches: Iterable[tuple[pa.Table, PhotoReferences]],
    ) -> Iterator[Columns]:
        task = progress.add_task(path.name, total=None)
        for table, references in prepared_batches:
            # Convert on the consumer thread, so that the reader thread rarely needs the GIL.
            columns: Columns = table.to_pydict()
            if options.split:
                columns["split"] = [options.split] * len(table)
            if references and not dry_run:
                columns["photos"] = photos.replace_references(columns["photos"], references)
            yield columns
            progress.advance(task, len(columns["text"]))

    with ExitStack() as stack:
        progress = stack.enter_context(show_progress())
        tables = read_file(path, read_options, report)
        batches = stack.enter_context(read_ahead(map(prepare_batch, tables), 3))
        # Recording hashes the entire file, so let the reader reject an oversized one first.
        batches = chain(list(islice(batches, 1)), batches)
        active = stack.enter_context(record_import(store, path, asdict(options)))
        load_counts = load_batches(store, iter_store_batches(batches), active.id)
        active.format, active.new_count = report.format, load_counts.new
        if report.adopted_taxonomy and not dry_run:
            active.taxonomy_sha256 = compute_file_hash(report.adopted_taxonomy)
            with atomic_write(store.workspace.taxonomy) as temporary_path:
                temporary_path.write_bytes(report.adopted_taxonomy.read_bytes())
    return ImportedFile(
        path=path,
        format=report.format,
        rows=load_counts.new + load_counts.known,
        new=load_counts.new,
        known=load_counts.known,
        labels=counts["labels"],
        spans=counts["spans"],
        photos=photos.stored_count,
        columns=report.columns,
        unread=report.unread_columns,
        rating_scale=report.rating_scale,
        notes=dict(report.notes),
        replaced=active.replacement.replaced,
        kept_annotated=active.replacement.pinned,
        preview=preview,
        adopted_taxonomy=report.adopted_taxonomy,
    )

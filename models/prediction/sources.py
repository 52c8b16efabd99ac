"""Find the files that `--input` names, and read a dataset's Parquet file."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from mtcom.errors import UserError
from mtcom.limits import check_file
from mtcom.readers.parquet import open_parquet
from mtcom.readers.sheet import ReadReport
from mtcom.records import DATASET_SCHEMA

_TABLE_SUFFIXES: tuple[str, ...] = (
    ".xlsx",
    ".xls",
    ".xlsm",
    ".xlsb",
    ".ods",
    ".csv",
    ".tsv",
    ".txt",
)
_TABLE_SUFFIXES += (".json", ".jsonl", ".ndjson", ".parquet")
_BATCH_ROWS, _PHOTO_BATCH_ROWS = 1024, 64


def list_input_files(
    inputs: Iterable[Path], outputs: Collection[Path], report: ReadReport
) -> list[Path]:
    """Expand each directory in `inputs` to its tables, in name order. A file is listed once.

    A directory's `outputs`, from an earlier call, are not inputs.
    """

    def is_output(path: Path) -> bool:
        return any(output.exists() and output.samefile(path) for output in outputs)

    files: dict[Path, Path] = {}
    for source in inputs:
        if source.is_dir():
            paths = [path for path in _list_visible_files(source) if not is_output(path)]
            tables = [path for path in paths if path.suffix.lower() in _TABLE_SUFFIXES]
            report.add_note("files left out, which are not tables", len(paths) - len(tables))
            if not tables:
                raise UserError(
                    f"{source} contains no table: no file ends in {', '.join(_TABLE_SUFFIXES)}."
                )
        else:
            check_file(source)
            if is_output(source):
                raise UserError(f"Writing {source} would overwrite the input. Choose another name.")
            tables = [source]
        files |= {path.resolve(): path for path in tables}
    if not files:
        raise UserError("Give at least one --input.")
    return list(files.values())


def _list_visible_files(directory: Path) -> list[Path]:
    """Walk `directory`, skipping hidden entries, Excel's lock files and macOS archive metadata."""
    return [
        path
        for path in sorted(directory.rglob("*"))
        if path.is_file()
        and not any(
            part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(directory).parts
        )
    ]


def read_dataset_columns(path: Path, names: Collection[str]) -> Iterator[pa.Table]:
    """Yield batches of the columns `names`. One that the file lacks is null."""
    with open_parquet(path) as file:
        present = [name for name in names if name in file.schema_arrow.names]
        for batch in file.iter_batches(_BATCH_ROWS, columns=present, use_threads=False):
            yield pa.table({name: _cast_column(batch, name) for name in names})


def read_dataset_photos(path: Path) -> Iterator[list[Mapping[str, bytes] | None] | None]:
    """Yield each row's embedded photos."""
    with open_parquet(path) as file:
        for batch in file.iter_batches(_PHOTO_BATCH_ROWS, columns=["photos"], use_threads=False):
            yield from _cast_column(batch, "photos").to_pylist()


def is_dataset(path: Path) -> bool:
    """Whether `path` is a dataset's Parquet file, possibly with columns added or dropped."""
    try:
        schema = pq.read_schema(path)
        has_photos = "bytes" in schema.field("photos").type.value_type.names
    except (OSError, pa.ArrowException, KeyError, AttributeError):
        return False
    names = set(schema.names)
    return (
        has_photos
        and "text" in names
        and ("review_id" in names or names <= {*DATASET_SCHEMA.names})
    )


def _cast_column(batch: pa.RecordBatch, name: str) -> pa.Array:
    data_type = DATASET_SCHEMA.field(name).type
    present = name in batch.schema.names
    return batch[name].cast(data_type, safe=False) if present else pa.nulls(len(batch), data_type)

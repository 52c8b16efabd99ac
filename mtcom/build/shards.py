"""Write a split's rows as Parquet, with row groups and files sized in bytes."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from mtcom.build.rows import Row
from mtcom.dataset import Shard
from mtcom.read_ahead import read_ahead
from mtcom.records import DATASET_SCHEMA, Split

ROW_GROUP_BYTES = 16 << 20
ROW_GROUP_ROWS = 8192
SHARD_BYTES = 500 << 20

# This metadata makes Hugging Face `datasets` decode the photos as images.
_SCHEMA = DATASET_SCHEMA.with_metadata(
    {"huggingface": orjson.dumps({"info": {"features": {"photos": [{"_type": "Image"}]}}})}
)
_PHOTO_BYTES_COLUMN = "photos.list.element.bytes"


def write_shards(directory: Path, split: Split, rows: Iterable[Row]) -> list[Shard]:
    """Write `rows` to `directory/data/<split>-NNNNN.parquet`. An empty split has no file."""
    (directory / "data").mkdir(exist_ok=True)
    with read_ahead(_iter_row_groups(rows), 2) as row_groups:
        return list(_write_shard_files(directory, split, row_groups))


def _write_shard_files(
    directory: Path, split: Split, row_groups: Iterator[pa.Table]
) -> Iterator[Shard]:
    columns = _get_compressible_columns()
    table = next(row_groups, None)
    for index in count():
        if table is None:
            return
        name, row_count = f"data/{split}-{index:05d}.parquet", 0
        with (directory / name).open("w+b") as file:
            with pq.ParquetWriter(
                file,
                _SCHEMA,
                compression=dict.fromkeys(columns, "zstd"),
                use_dictionary=columns,
                write_statistics=columns,
            ) as writer:
                while table is not None and file.tell() < SHARD_BYTES:
                    writer.write_table(table)
                    row_count += len(table)
                    table = next(row_groups, None)
            file.seek(0)
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            os.fsync(file.fileno())
        yield Shard(path=name, split=split, rows=row_count, sha256=sha256)


def _iter_row_groups(rows: Iterable[Row]) -> Iterator[pa.Table]:
    buffered_rows: list[Row] = []
    byte_count = 0
    for row in rows:
        buffered_rows.append(row)
        byte_count += 3 * len(row["text"]) + sum(len(jpeg) for jpeg, _ in row["photos"])
        if byte_count >= ROW_GROUP_BYTES or len(buffered_rows) >= ROW_GROUP_ROWS:
            yield pa.Table.from_pylist(buffered_rows, _SCHEMA)
            buffered_rows, byte_count = [], 0
    if buffered_rows:
        yield pa.Table.from_pylist(buffered_rows, _SCHEMA)


def _get_compressible_columns() -> list[str]:
    """Return the Parquet leaf columns to compress and index: all except the JPEG bytes."""
    sink = pa.BufferOutputStream()
    pq.write_metadata(_SCHEMA, sink)
    columns = pq.read_metadata(pa.BufferReader(sink.getvalue())).schema
    return [column.path for column in columns if column.path != _PHOTO_BYTES_COLUMN]

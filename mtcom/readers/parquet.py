"""Parquet tables, read in batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mtcom.errors import UserError
from mtcom.limits import check_uncompressed_size
from mtcom.readers.sheet import BATCH_ROWS, HEAD_ROWS, Sheet, format_cell, to_string_array

_STRING_TYPES = (pa.string(), pa.large_string())
_BATCH_BYTES = 16_000_000
_UNMEASURED_BATCH_ROWS = 64
_SMALL_FILE_BYTES = 5_000_000  # below which measuring every column takes no noticeable time
_LONG_VALUE_BYTES = 20_000


def open_parquet_sheet(path: Path) -> Sheet:
    with _open_file(path) as file:
        schema, row_count = file.schema_arrow, file.metadata.num_rows
    size = _measure_decoded_size(path)
    batch_size = (
        _UNMEASURED_BATCH_ROWS if size is None else _BATCH_BYTES * row_count // max(size, 1)
    )
    batch_size = max(1, min(batch_size, BATCH_ROWS))
    rows = chain.from_iterable(
        zip(*(column.to_pylist() for column in table.columns[: len(schema)]), strict=True)
        for table in _read_batches(path, min(batch_size, HEAD_ROWS))
    )
    return Sheet(
        str(path),
        [schema.names, *map(list, islice(rows, HEAD_ROWS))] if row_count else [],
        lambda body: _read_batches(path, batch_size),
        has_header_row=False,
        binary_columns=tuple(index for index, field in enumerate(schema) if _is_binary(field.type)),
    )


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    """Open a user's file for streaming, after checking its decoded size."""
    _measure_decoded_size(path)
    with _open_file(path) as file:
        yield file


@contextmanager
def _open_file(path: Path, dictionary_columns: list[str] | None = None) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(
            path, read_dictionary=dictionary_columns, pre_buffer=False, buffer_size=1 << 20
        ) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UserError(f"{path} is a corrupt or cut-off Parquet file: {error}") from error


def _measure_decoded_size(path: Path) -> int | None:
    """Estimate and limit the bytes that `path` decodes to, without expanding a repeated value.

    Return None if a column's encoding cannot be measured. Column chunk metadata is not consulted,
    because Arrow aborts the process where that is corrupt.
    """
    with _open_file(path) as file:
        groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
        size = sum(group.total_byte_size + group.num_rows * group.num_columns for group in groups)
        names = [leaf.path for leaf in file.metadata.schema if leaf.physical_type == "BYTE_ARRAY"]
    check_uncompressed_size(path, size)
    is_small, is_measured = path.stat().st_size < _SMALL_FILE_BYTES, True
    with _open_file(path, names) as file:
        for name in names:
            try:
                if is_small or _has_long_values(file, name):
                    for batch in file.iter_batches(BATCH_ROWS, columns=[name]):
                        for lengths, indices in _iter_dictionaries(batch):
                            size += pc.sum(lengths.take(indices)).as_py() or 0
                        check_uncompressed_size(path, size)
            except OSError:  # delta encodings cannot be read as a dictionary
                is_measured = False
    return size if is_measured else None


def _has_long_values(file: pq.ParquetFile, name: str) -> bool:
    """Probe each row group's first row, which is read with the group's whole dictionary."""
    return any(
        (pc.max(lengths).as_py() or 0) > _LONG_VALUE_BYTES
        for group_index in range(file.num_row_groups)
        for batch in islice(file.iter_batches(1, [group_index], [name]), 1)
        for lengths, _ in _iter_dictionaries(batch)
    )


def _iter_dictionaries(batch: pa.RecordBatch) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Yield (value lengths, indices) for each dictionary-encoded leaf of `batch`."""
    arrays = list(batch.columns)
    while arrays:
        array = arrays.pop()
        if pa.types.is_dictionary(array.type):
            yield pc.binary_length(array.dictionary), array.indices
        elif pa.types.is_struct(array.type):
            arrays += array.flatten()
        elif pa.types.is_nested(array.type):
            arrays.append(array.values)


def _read_batches(path: Path, batch_size: int) -> Iterator[pa.Table]:
    with _open_file(path) as file:
        size = 0
        for batch in file.iter_batches(batch_size):
            check_uncompressed_size(path, size := size + batch.nbytes)
            table = pa.table(list(map(_cast_to_strings, batch.columns)), batch.schema.names)
            for index, column in enumerate(batch.columns):
                if _is_binary(column.type):
                    files = pa.array(map(_list_files, column.to_pylist()), pa.list_(pa.binary()))
                    table = table.append_column(f"bytes:{index}", files)
            yield table


def _is_binary(data_type: pa.DataType) -> bool:
    """Whether `data_type` embeds files: bytes or Hugging Face's `{bytes, path}`, or their list."""
    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        data_type = data_type.value_type
    if pa.types.is_struct(data_type) and "bytes" in data_type.names:
        data_type = data_type.field("bytes").type
    return bool(pa.types.is_binary(data_type) or pa.types.is_large_binary(data_type))


def _list_files(cell: Any) -> list[bytes]:
    items = filter(None, cell if isinstance(cell, list) else [cell])
    return [(item["bytes"] or b"") if isinstance(item, dict) else item for item in items]


def _cast_to_strings(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if _is_binary(column.type):
        return pa.repeat("", len(column))
    if pa.types.is_integer(column.type) or column.type in _STRING_TYPES:
        return column.cast(pa.string()).fill_null("")
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("ms", column.type.tz), safe=False)
    return to_string_array(list(map(format_cell, column.to_pylist())))

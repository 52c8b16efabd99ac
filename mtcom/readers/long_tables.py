"""Reduce a long table, which has a row per annotation, to a row per review."""

from collections.abc import Callable, Iterable, Iterator
from itertools import batched, chain
from typing import Any

import pyarrow as pa

from mtcom.readers.grouping import group_by_key
from mtcom.readers.labels.annotations import Annotation
from mtcom.readers.layout import Layout
from mtcom.readers.sheet import BATCH_ROWS

AnnotatedRows = tuple[pa.Table, list[list[Annotation]]]

_KEY_FIELDS = ("text", "id", "shop", "shop_name", "time", "rating", "author")


def group_long_rows(
    tables: Iterable[pa.Table],
    layout: Layout,
    parse_annotations: Callable[[pa.Table], list[list[Annotation]]],
) -> Iterator[AnnotatedRows]:
    """Yield batches of each review's first row, with the annotations of all its rows."""
    key_indices = [layout.fields[field][0] for field in _KEY_FIELDS if field in layout.fields]
    schema = pa.schema([])

    def iter_runs() -> Iterator[tuple[str, tuple[tuple[Any, ...], list[Annotation]]]]:
        nonlocal schema
        previous_key: tuple[str, ...] = ()
        for table in tables:
            schema = table.schema
            annotations = parse_annotations(table)
            starts, keys = [], []
            key_columns = (table.column(index).to_pylist() for index in key_indices)
            for index, key in enumerate(zip(*key_columns, strict=True)):
                is_new = key != previous_key and not _continues_review(key, previous_key)
                if is_new:
                    previous_key = key
                if is_new or not index:
                    starts.append(index)
                    keys.append("\0".join(previous_key))
            rows = zip(*(column.to_pylist() for column in table.take(starts).columns), strict=True)
            ends = [*starts[1:], len(table)]
            for key_text, row, start, end in zip(keys, rows, starts, ends, strict=True):
                yield key_text, (row, list(chain.from_iterable(annotations[start:end])))

    for groups in batched(group_by_key(iter_runs()), BATCH_ROWS):
        columns = zip(*(runs[0][0] for runs in groups), strict=True)
        yield (
            pa.table(list(map(list, columns)), schema=schema),
            [[annotation for _, run in runs for annotation in run] for runs in groups],
        )


def _continues_review(key: tuple[str, ...], previous_key: tuple[str, ...]) -> bool:
    """Whether the row with `key` omits the text, and any other cell, of the preceding review."""
    if key[0] or not previous_key:
        return False
    return all(cell in ("", previous) for cell, previous in zip(key, previous_key, strict=True))

"""Column-oriented batches of reviews to insert into the store."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import orjson

from mtcom.store.connection import Store

Columns = dict[str, list[Any]]
"""Values for columns of the `reviews` table. Only `text` is required.

An `author` column is never stored. It distinguishes authors of identical same-day reviews.
"""

_INSERT_BATCH_SIZES = (250, 50, 10, 1)  # few sizes, so that each statement is compiled once


@dataclass(frozen=True)
class InsertCounts:
    new: int
    known: int


def pack_list(items: object) -> str | None:
    """Serialize `items` as the JSON cell of a list column, or return None if it is empty."""
    return orjson.dumps(items).decode() if items else None


def filter_rows(columns: Columns, conditions: Sequence[object], keep: bool = True) -> Columns:
    """Return the rows whose entry in `conditions` has the truth value `keep`."""
    mask = [bool(condition) == keep for condition in conditions]
    return {name: list(compress(values, mask)) for name, values in columns.items()}


def insert_rows(store: Store, columns: Columns, import_id: int) -> int:
    """Insert the rows with unused ids by multi-row statements, and return their count."""
    column_count = len(columns)
    values: list[Any] = [None] * (len(columns["text"]) * column_count)
    for offset, column in enumerate(columns.values()):
        values[offset::column_count] = column
    names = ",".join([*columns, "import_id"])
    start = inserted_count = 0
    for batch_size in _INSERT_BATCH_SIZES:
        placeholders = ",".join([f"({'?,' * column_count}{import_id:d})"] * batch_size)
        statement = f"INSERT OR IGNORE INTO reviews ({names}) VALUES {placeholders}"
        while (end := start + batch_size * column_count) <= len(values):
            inserted_count += store.connection.execute(statement, values[start:end]).rowcount
            start = end
    return inserted_count

"""Group the records of one review, wherever they are in a file, in constant memory."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter

from xxhash import xxh3_128_digest

from mtcom.errors import UserError


def group_by_key[Value](items: Iterable[tuple[str, Value]]) -> Iterator[list[Value]]:
    """Yield the values of each distinct key of `items`, in the order of first occurrence.

    The values are spilled to an anonymous SQLite database, which is deleted when it is closed.
    """
    runs = (
        (xxh3_128_digest(key.encode()), pickle.dumps([value for _, value in run]))
        for key, run in groupby(items, itemgetter(0))
    )
    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as connection:
            connection.execute("CREATE TABLE runs (key BLOB, run BLOB)")
            connection.executemany("INSERT INTO runs VALUES (?, ?)", runs)
            connection.execute("CREATE INDEX runs_by_key ON runs (key)")
            rows = connection.execute(
                """SELECT first_id, run FROM (
                    SELECT min(rowid) OVER (PARTITION BY key) AS first_id, rowid AS run_id
                    FROM runs ORDER BY first_id, run_id
                ) CROSS JOIN runs ON runs.rowid = run_id ORDER BY first_id, run_id"""
            )
            for _, group in groupby(rows, itemgetter(0)):
                yield [value for _, run in group for value in pickle.loads(run)]
    except sqlite3.OperationalError as error:
        raise UserError(
            f"Cannot write a temporary file ({error}). Free some disk space, or set TMPDIR."
        ) from error

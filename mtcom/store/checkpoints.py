"""Crawl checkpoints, which are committed in the same transaction as the reviews they cover."""

from collections.abc import Mapping
from typing import Any

import orjson

from mtcom.store.connection import Store


def write_checkpoints(store: Store, checkpoints: Mapping[str, object]) -> None:
    rows = [(key, orjson.dumps(value).decode()) for key, value in checkpoints.items()]
    with store.transaction():
        store.connection.executemany("INSERT OR REPLACE INTO progress VALUES (?, ?)", rows)


def read_checkpoint(store: Store, key: str) -> Any:
    """Return the value of the checkpoint `key`, or None."""
    row = store.connection.execute("SELECT value FROM progress WHERE key = ?", (key,)).fetchone()
    return row and orjson.loads(row[0])


def read_checkpoints(store: Store, prefix: str) -> dict[str, Any]:
    """Return the checkpoints whose keys start with `prefix`, keyed by the remainder."""
    rows = store.connection.execute(
        "SELECT key, value FROM progress WHERE key >= ?1 AND key < ?1 || char(1114111)", (prefix,)
    )
    return {key.removeprefix(prefix): orjson.loads(value) for key, value in rows}

"""Merge the rows that several sources have for one review, and record each source's cells."""

from collections.abc import Mapping
from itertools import repeat
from typing import Any

import orjson

from mtcom.records import SOURCES
from mtcom.store.batches import pack_list
from mtcom.store.connection import Store
from mtcom.store.rows import unpack_list

Row = dict[str, Any]

DERIVED_ID_PREFIX = "auto-"
CELL_COLUMNS = (
    *("review_id", "rating", "split", "shop_id", "shop_name", "posted_at", "text"),
    *("tags", "photos", "scores", "labels", "spans", "spans_complete"),
)
"""The columns of `reviews` whose values come from a source."""

_LIST_COLUMNS = ("tags", "photos", "scores", "labels", "spans")


def is_derived_id(review_id: str) -> bool:
    return review_id.startswith(DERIVED_ID_PREFIX)


def compute_updates(stored: Row, row: Row) -> Row:
    """Return the column values that `row` adds to `stored`.

    Only a label or span from a stronger source overwrites existing data.
    """
    updates = {}
    for name, value in row.items():
        if value is None or value == (stored_value := stored.get(name)):
            continue
        if name.startswith("spans") and row["text"] != stored["text"]:
            continue
        if stored_value is None:
            updates[name] = value
        elif name in _LIST_COLUMNS:
            stored_items = unpack_list(stored_value)
            if (items := _merge_items(stored_items, unpack_list(value))) != stored_items:
                updates[name] = pack_list(sorted(items) if name == "tags" else items)
    return updates


def _merge_items(stored_items: list[Any], new_items: list[Any]) -> list[Any]:
    items = list(stored_items)
    indices = {_get_item_key(item): index for index, item in enumerate(items)}
    for item in new_items:
        if (index := indices.get(_get_item_key(item))) is None:
            items.append(item)
        elif _get_source_rank(item) < _get_source_rank(items[index]):
            items[index] = item
    return items


def _get_item_key(item: str | Row) -> object:
    """Return a list item's identity: span offsets, score name, label aspect, or the string."""
    if isinstance(item, str):
        return item
    return (item["start"], item["end"]) if "start" in item else item.get("name", item.get("aspect"))


def _get_source_rank(item: str | Row) -> int:
    return SOURCES.index(item["source"]) if isinstance(item, dict) and "source" in item else 0


def merge_rows(first: Row, *others: Row) -> Row:
    """Return `first` with the values that `others` add. A source id replaces a derived one."""
    merged = dict(first)
    for row in others:
        merged |= compute_updates(merged, row)
        if is_derived_id(merged["review_id"]) and not is_derived_id(row["review_id"]):
            merged["review_id"] = row["review_id"]
    return merged


def read_row(store: Store, row_id: int) -> Row:
    query = f"SELECT {','.join(CELL_COLUMNS)} FROM reviews WHERE number = ?"
    return dict(
        zip(CELL_COLUMNS, store.connection.execute(query, (row_id,)).fetchone(), strict=True)
    )


def update_row(store: Store, row_id: int, updates: Row) -> None:
    assignments = ",".join(f"{name} = ?" for name in updates)
    store.connection.execute(
        f"UPDATE reviews SET {assignments} WHERE number = ?", (*updates.values(), row_id)
    )


def pack_contribution(row: Row, stored_text: str) -> str:
    """Serialize `row`, with a null text if it equals the review's `stored_text`."""
    return orjson.dumps({**row, "text": None} if row["text"] == stored_text else row).decode()


def unpack_contribution(cells: str, stored_text: str) -> Row:
    row: Row = orjson.loads(cells)
    return {**row, "text": stored_text} if row["text"] is None else row


def merge_contributions(first: str, second: str) -> str:
    """Merge two packed contributions of one source."""
    return orjson.dumps(merge_rows(orjson.loads(first), orjson.loads(second))).decode()


def write_contributions(store: Store, import_id: int, cells_by_row_id: Mapping[int, str]) -> None:
    store.connection.executemany(
        "INSERT OR REPLACE INTO contributions VALUES (?, ?, ?)",
        zip(cells_by_row_id, repeat(import_id), cells_by_row_id.values()),
    )


def record_first_contribution(store: Store, row_id: int, import_id: int) -> None:
    """Record the review's cells as its first source's, before another source changes them."""
    row = read_row(store, row_id)
    store.connection.execute(
        "INSERT OR IGNORE INTO contributions VALUES (?, ?, ?)",
        (row_id, import_id, pack_contribution(row, row["text"])),
    )

"""Undo an import. Reviews that another source has, and pinned reviews, remain."""

from collections.abc import Iterator
from dataclasses import dataclass

from mtcom.store.connection import Store
from mtcom.store.identity import WHITESPACE
from mtcom.store.merging import (
    CELL_COLUMNS,
    Row,
    is_derived_id,
    merge_rows,
    pack_contribution,
    read_row,
    unpack_contribution,
    update_row,
    write_contributions,
)


@dataclass(frozen=True)
class RemovalCounts:
    deleted: int
    shared: int
    pinned: int


def remove_import(store: Store, import_id: int) -> RemovalCounts:
    execute = store.connection.execute
    with store.transaction():
        shared_count = withdraw_contributions(store, import_id)
        deleted_count = delete_reviews(store, f"import_id = {import_id:d} AND number NOT IN pinned")
        delete_orphans(store)
        (pinned_count,) = execute(
            "SELECT count(*) FROM pinned CROSS JOIN reviews USING (number) WHERE import_id = ?",
            (import_id,),
        ).fetchone()
        execute("UPDATE imports SET is_removed = 1 WHERE id = ?", (import_id,))
        if not pinned_count:
            execute("DELETE FROM imports WHERE id = ?", (import_id,))
    return RemovalCounts(deleted_count, shared_count, pinned_count)


def withdraw_contributions(store: Store, import_id: int) -> int:
    """Recompute, without `import_id`, the reviews that other sources have too. Return their count.

    Afterwards, `reviews.import_id` is `import_id` only for the reviews that no other source has.
    The temporary tables `pinned` and `shared` list row ids for the rest of the transaction.
    """
    execute = store.connection.execute
    execute("PRAGMA secure_delete = ON")  # a misread column may have been personal data
    pinning_queries = (
        f"SELECT {column} FROM {table} WHERE {column} NOT NULL"
        for table, column in find_references(store, cascading=False)
    )
    create_row_id_table(store, "pinned", " UNION ".join(pinning_queries))
    create_row_id_table(
        store,
        "shared",
        f"""SELECT review FROM contributions CROSS JOIN reviews ON number = review
        WHERE contributions.import_id != reviews.import_id
        AND {import_id:d} IN (contributions.import_id, reviews.import_id)""",
    )
    execute("DELETE FROM contributions WHERE import_id = ?", (import_id,))
    shared_rows = execute(
        "SELECT number, import_id, number IN pinned FROM shared CROSS JOIN reviews USING (number)"
    ).fetchall()
    for row_id, first_import_id, is_pinned in shared_rows:
        cells_by_source = dict(
            execute(
                """SELECT import_id, cells FROM contributions WHERE review = ?
                ORDER BY import_id != ?, import_id""",
                (row_id, first_import_id),
            )
        )
        # If the first source has no contribution, no other source has changed the review.
        if first_import_id == import_id or first_import_id in cells_by_source:
            _recompute_review(store, row_id, cells_by_source, is_pinned)
    return len(shared_rows)


def _recompute_review(
    store: Store, row_id: int, cells_by_source: dict[int, str], is_pinned: bool
) -> None:
    """Set the review to the merge of `cells_by_source`, whose first key becomes its source."""
    stored = read_row(store, row_id)
    text = stored["text"]
    rows = {source: unpack_contribution(cells, text) for source, cells in cells_by_source.items()}
    first_source, first_row = next(iter(rows.items()))
    has_spans = any(row.get("spans") for row in rows.values())
    is_same_text = first_row["text"].strip(WHITESPACE) == text.strip(WHITESPACE)
    if first_row["text"] != text and not is_pinned and (has_spans or not is_same_text):
        text = first_row["text"]
        for table, column in find_references(store, cascading=True):  # their offsets are invalid
            store.connection.execute(f"DELETE FROM {table} WHERE {column} = ?", (row_id,))
        for source, row in rows.items():
            write_contributions(store, source, {row_id: pack_contribution(row, text)})
    initial_row = dict.fromkeys(CELL_COLUMNS) | {"review_id": first_row["review_id"], "text": text}
    merged = merge_rows(initial_row, *rows.values())
    merged |= _restore_derived_id(
        store, row_id, stored["review_id"], merged["review_id"], is_pinned
    )
    update_row(store, row_id, merged | {"import_id": first_source})


def _restore_derived_id(
    store: Store, row_id: int, stored_id: str, remaining_id: str, is_pinned: bool
) -> Row:
    """Return the review's id columns: `remaining_id` if only the withdrawn source had an id."""
    execute = store.connection.execute
    if (
        is_derived_id(stored_id)
        or not is_derived_id(remaining_id)
        or execute("SELECT 1 FROM reviews WHERE review_id = ?", (remaining_id,)).fetchone()
    ):
        return {"review_id": stored_id}
    _vacate_ids(store, f"number = {row_id:d}")
    if is_pinned:
        execute("INSERT OR REPLACE INTO aliases VALUES (?, ?)", (stored_id, row_id))
    return {"review_id": remaining_id, "former_id": None}


def delete_reviews(store: Store, condition: str) -> int:
    """Delete the reviews that satisfy the SQL `condition`, and return their count."""
    _vacate_ids(store, condition)
    return store.connection.execute(f"DELETE FROM reviews WHERE {condition}").rowcount


def _vacate_ids(store: Store, condition: str) -> None:
    store.connection.execute(
        f"""INSERT OR IGNORE INTO vacated_ids SELECT review_id FROM reviews
        WHERE {condition} AND EXISTS (
            SELECT 1 FROM reviews AS sibling
            WHERE sibling.review_id BETWEEN reviews.review_id || '~' AND reviews.review_id || '~~'
        )"""
    )


def delete_orphans(store: Store) -> None:
    """Apply ON DELETE CASCADE, which SQLite does not, since foreign keys are not enforced."""
    for table, column in find_references(store, cascading=True):
        store.connection.execute(
            f"DELETE FROM {table} WHERE {column} NOT IN (SELECT number FROM reviews)"
        )


def find_references(store: Store, *, cascading: bool) -> Iterator[tuple[str, str]]:
    """Yield the quoted table and column of each foreign key to `reviews` of the given kind."""
    yield from store.connection.execute(
        """SELECT format('"%w"', name), format('"%w"', "from")
        FROM sqlite_schema, pragma_foreign_key_list(name)
        WHERE type = 'table' AND "table" = 'reviews' AND (on_delete = 'CASCADE') = ?""",
        (cascading,),
    ).fetchall()


def create_row_id_table(store: Store, name: str, query: str) -> None:
    """Create the temporary table `name`, with the row ids that `query` selects as `number`."""
    execute = store.connection.execute
    execute(f"DROP TABLE IF EXISTS temp.{name}")
    execute(f"CREATE TEMP TABLE {name} (number INTEGER PRIMARY KEY)")
    execute(f"INSERT OR IGNORE INTO temp.{name} {query}")

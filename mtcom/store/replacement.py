"""Replace an import's reviews with another reading of the same file.

The earlier reviews are detached, the file is loaded, and each detached review is matched to a
loaded one with the same text. That one takes its row id, and so its annotations and model labels.

In the SQL, `+column IN table` keeps SQLite from looping over `table` for each row of a join.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mtcom.store.connection import Store
from mtcom.store.identity import compute_suffixed_id
from mtcom.store.merging import DERIVED_ID_PREFIX, read_row, update_row
from mtcom.store.removal import (
    create_row_id_table,
    delete_orphans,
    delete_reviews,
    find_references,
    withdraw_contributions,
)

_SHOP = "coalesce(shop_id, shop_name)"
_MATCH_KEYS = (f"text, posted_at, {_SHOP}, photos", f"text, rating, {_SHOP}, photos", "text")
_IS_DERIVED = f"GLOB '{DERIVED_ID_PREFIX}*'"
_TEMPORARY_TABLES = ("detached", "detached_ids", "matches")


@dataclass
class ReplacementCounts:
    """`pinned` counts the earlier reviews that have no match, but remain."""

    replaced: int = 0
    pinned: int = 0


@contextmanager
def replace_import(store: Store, import_id: int) -> Iterator[ReplacementCounts]:
    """Replace the reviews of `import_id` with those that the block adds, in its transaction.

    The yielded counts are complete after the block.
    """
    execute = store.connection.execute
    withdraw_contributions(store, import_id)
    (last_row_id,) = execute("SELECT coalesce(max(number), 0) FROM reviews").fetchone()
    execute(f"CREATE TEMP TABLE detached AS SELECT * FROM reviews WHERE import_id = {import_id:d}")
    execute("CREATE UNIQUE INDEX temp.detached_by_number ON detached (number)")
    counts = ReplacementCounts(delete_reviews(store, f"import_id = {import_id:d}"))
    # A sentinel row, so that the new reviews do not reuse the detached row ids.
    execute(
        "INSERT OR IGNORE INTO reviews (number, review_id, text) VALUES (?, '', '')", (last_row_id,)
    )
    yield counts
    execute("DELETE FROM reviews WHERE review_id = ''")
    _match_reviews(store, import_id)
    _release_pinned_ids(store)
    _transfer_row_ids(store, import_id)
    counts.pinned = execute(
        """INSERT INTO reviews SELECT * FROM detached
        WHERE number IN pinned AND number NOT IN (SELECT old FROM matches)"""
    ).rowcount
    counts.replaced -= counts.pinned
    delete_orphans(store)
    for table in _TEMPORARY_TABLES:
        execute(f"DROP TABLE temp.{table}")


def _match_reviews(store: Store, import_id: int) -> None:
    """Fill `matches` with pairs of row ids: by review id, then by `_MATCH_KEYS` in file order."""
    execute = store.connection.execute
    execute("CREATE TEMP TABLE matches (old INTEGER PRIMARY KEY, new INTEGER NOT NULL UNIQUE)")
    execute(
        """CREATE TEMP TABLE detached_ids AS SELECT review_id, number AS old FROM detached
        UNION ALL SELECT former_id, number FROM detached WHERE former_id NOT NULL
        UNION ALL SELECT aliases.review_id, number FROM aliases
        CROSS JOIN detached ON number = review"""
    )
    create_row_id_table(
        store,
        "candidates",
        f"""SELECT number FROM reviews WHERE import_id = {import_id:d}
        UNION ALL SELECT review FROM contributions
        WHERE import_id = {import_id:d} AND review NOT IN shared""",
    )
    execute(
        """INSERT OR IGNORE INTO matches SELECT old, reviews.number FROM detached_ids
        CROSS JOIN reviews USING (review_id) CROSS JOIN detached ON detached.number = old
        WHERE reviews.text = detached.text AND +reviews.number IN candidates"""
    )
    for key in _MATCH_KEYS:
        ranked = f"""SELECT number, json_array({key}) AS key,
            row_number() OVER (PARTITION BY json_array({key}) ORDER BY number) AS occurrence"""
        # Grouping, unlike a join, does not depend on the planner's choice of an automatic index.
        execute(
            f"""INSERT INTO matches SELECT max(iif(is_old, number, 0)), max(iif(is_old, 0, number))
            FROM (
                {ranked}, 1 AS is_old FROM detached WHERE number NOT IN (SELECT old FROM matches)
                UNION ALL
                {ranked}, 0 FROM candidates CROSS JOIN reviews USING (number)
                WHERE number NOT IN (SELECT new FROM matches)
            ) GROUP BY key, occurrence HAVING count(*) = 2"""
        )
    execute("DELETE FROM matches WHERE +old IN pinned AND +new IN pinned")  # each keeps its answers


def _release_pinned_ids(store: Store) -> None:
    """Add a suffix to each loaded review that took an id by which tasks refer to another review."""
    conflicts = store.connection.execute(
        f"""SELECT DISTINCT reviews.number FROM detached_ids AS ids
        CROSS JOIN reviews USING (review_id) CROSS JOIN detached ON detached.number = ids.old
        LEFT JOIN matches ON matches.old = ids.old
        WHERE +ids.old IN pinned AND new IS NOT reviews.number AND (
            ids.review_id NOT {_IS_DERIVED} OR (new IS NULL AND ids.review_id = detached.review_id)
        )"""
    )
    for (row_id,) in conflicts.fetchall():
        update_row(store, row_id, {"review_id": compute_suffixed_id(read_row(store, row_id))})


def _transfer_row_ids(store: Store, import_id: int) -> None:
    """Give each pair in `matches` one row id, and keep the detached review's ids as aliases."""
    execute = store.connection.execute
    # A source id that no task needs is dropped: it may have been read from a personal column.
    execute(
        f"""INSERT OR REPLACE INTO aliases SELECT ids.review_id, old FROM detached_ids AS ids
        CROSS JOIN matches USING (old) CROSS JOIN reviews ON number = new
        WHERE ids.review_id != reviews.review_id
        AND (+old IN pinned OR ids.review_id {_IS_DERIVED})"""
    )
    create_row_id_table(
        store,
        "moved",
        f"""SELECT new FROM matches CROSS JOIN reviews ON number = new
        WHERE import_id = {import_id:d} OR +old IN pinned""",
    )
    execute("UPDATE reviews SET number = old FROM matches WHERE number = new AND +new IN moved")
    for table, column in find_references(store, cascading=True):
        execute(
            f"""UPDATE OR IGNORE {table} SET {column} = old FROM matches
            WHERE {column} = new AND +new IN moved"""
        )
        execute(
            f"""UPDATE OR IGNORE {table} SET {column} = new FROM matches
            WHERE {column} = old AND new NOT IN moved"""
        )
    execute(
        """DELETE FROM aliases
        WHERE review_id = (SELECT reviews.review_id FROM reviews WHERE number = review)"""
    )

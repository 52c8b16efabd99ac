"""Deduplicate reviews across sources and repeated imports.

A row without an id gets one derived from its content. Rows are inserted in bulk, and only those
with an id conflict are compared individually: each is either a duplicate, which is merged, or a
different review, whose id gets a suffix.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import orjson
from xxhash import xxh3_64_hexdigest

from mtcom.store.batches import Columns, filter_rows, insert_rows, pack_list
from mtcom.store.connection import Store
from mtcom.store.merging import (
    DERIVED_ID_PREFIX,
    Row,
    compute_updates,
    is_derived_id,
    merge_contributions,
    pack_contribution,
    read_row,
    record_first_contribution,
    update_row,
    write_contributions,
)
from mtcom.store.schema import UNRECORDED_SOURCE

WHITESPACE = " \t\r\n"  # stripped for comparison, because only some crawlers trim texts
_MINUTE_MS, _DAY_MS = 60_000, 86_400_000
_SUFFIX_COLUMNS = ("text", "split", "shop_id", "shop_name", "rating", "posted_at")
IDENTITY_COLUMNS = ("review_id", *_SUFFIX_COLUMNS)
_HAS_SOURCE_ID_AND_TIME = f"posted_at IS NOT NULL AND review_id NOT GLOB '{DERIVED_ID_PREFIX}*'"
_ID_QUERY = "SELECT 1 FROM reviews WHERE review_id = ?"


def compute_suffixed_id(row: Row) -> str:
    """Return the id that `row` gets if a different review has its id."""
    suffix = xxh3_64_hexdigest(orjson.dumps([row.get(name) for name in _SUFFIX_COLUMNS]))[:8]
    return f"{row['review_id']}~{suffix}"


class ReviewDeduplicator:
    """Deduplicates and inserts the batches of one file or page, inside a transaction."""

    def __init__(
        self, store: Store, import_id: int = UNRECORDED_SOURCE, *, site_ids: bool = False
    ) -> None:
        self._import_id = import_id
        self._store = store
        self._execute = store.connection.execute
        self._site_ids = site_ids
        self._occurrences: Counter[str] = Counter()
        self._authors: dict[str, tuple[str, ...]] = {}
        self._derived_ids: dict[str, str] = {}  # by the source id that the batch has instead
        (self._has_retired_ids,) = self._execute(
            "SELECT EXISTS (SELECT 1 FROM vacated_ids) OR EXISTS (SELECT 1 FROM aliases)"
        ).fetchone()

    def assign_ids(self, columns: Columns) -> Iterator[Columns]:
        """Yield the rows that have source ids, then the other rows with derived ids.

        The caller must store each batch before requesting the next.
        """
        columns, self._derived_ids = dict(columns), {}
        ids = columns.get("review_id", [None])
        if all(ids):
            columns.pop("author", None)
            yield columns
        elif any(ids):
            yield from self.assign_ids(filter_rows(columns, ids))
            yield from self.assign_ids(filter_rows(columns, ids, keep=False))
        else:
            columns["review_id"] = self._derive_ids(columns, columns.pop("author", None))
            yield columns

    def add_batch(self, columns: Columns) -> int:
        """Store rows that have ids, and return the count of new reviews."""
        new_count = 0
        if self._has_retired_ids and columns["text"]:
            columns = self._redirect_retired_ids(columns)
        while columns["text"]:
            self._replace_derived_ids(columns)
            conflicting_rows = self._insert_new_rows(columns)
            new_count += len(columns["text"]) - len(conflicting_rows)
            suffixed_rows = list(self._merge_rows(list(columns), conflicting_rows))
            columns = {name: [row[name] for row in suffixed_rows] for name in columns}
        return new_count

    def _derive_ids(self, columns: Columns, authors: list[str | None] | None) -> list[str]:
        ids = _compute_content_ids(columns)
        times = columns.get("posted_at") or [None] * len(ids)
        occurrences = [0] * len(ids)
        if authors or None in times:
            occurrences = list(map(self._get_occurrence_index, ids, times, authors or repeat(None)))
            ids = [
                f"{content_id}-{occurrence + 1}" if occurrence else content_id
                for content_id, occurrence in zip(ids, occurrences, strict=True)
            ]
        if any(times) and self._create_content_index():
            source_ids = list(
                map(self._find_source_id, _iterate_content_keys(columns), occurrences)
            )
            self._derived_ids = {
                source_id: derived_id
                for source_id, derived_id in zip(source_ids, ids, strict=True)
                if source_id
            }
            ids = [
                source_id or derived_id
                for source_id, derived_id in zip(source_ids, ids, strict=True)
            ]
        return ids

    def _get_occurrence_index(
        self, content_id: str, posted_at: int | None, author: str | None
    ) -> int:
        """Return the row's index among the file's reviews with `content_id`.

        A timestamp with sub-minute precision allows only one such review.
        """
        if posted_at is None:
            self._occurrences[content_id] += 1
            return self._occurrences[content_id] - 1
        if not author or posted_at % _MINUTE_MS:
            return 0
        if author not in (authors := self._authors.get(content_id, ())):
            self._authors[content_id] = authors = (*authors, author)
        return authors.index(author)

    def _create_content_index(self) -> bool:
        """Index the reviews that have a source id and a timestamp, and return whether any exist.

        The index is created lazily because most stores never need it.
        """
        self._execute(
            f"""CREATE INDEX IF NOT EXISTS reviews_by_content
            ON reviews (posted_at, coalesce(shop_id, shop_name)) WHERE {_HAS_SOURCE_ID_AND_TIME}"""
        )
        query = (
            f"SELECT 1 FROM reviews INDEXED BY reviews_by_content WHERE {_HAS_SOURCE_ID_AND_TIME}"
        )
        return self._execute(f"{query} LIMIT 1").fetchone() is not None

    def _find_source_id(self, content_key: tuple[Any, ...], occurrence: int) -> str | None:
        row = self._execute(
            f"""SELECT review_id FROM reviews WHERE {_HAS_SOURCE_ID_AND_TIME} AND posted_at = ?
            AND coalesce(shop_id, shop_name) IS ? AND rating IS ?
            AND trim(text, '{WHITESPACE}') = ? LIMIT 1 OFFSET ?""",
            (*content_key, occurrence),
        ).fetchone()
        return row[0] if row else None

    def _replace_derived_ids(self, columns: Columns) -> None:
        """Replace stored derived ids with matching source ids, so import order is irrelevant."""
        ids = columns["review_id"]
        derived_id_query = (
            f"SELECT 1 FROM reviews WHERE review_id GLOB '{DERIVED_ID_PREFIX}*' LIMIT 1"
        )
        if (
            "posted_at" not in columns
            or all(map(is_derived_id, ids))
            or not self._execute(derived_id_query).fetchone()
        ):
            return
        matches = self._execute(
            """SELECT key, number, import_id FROM json_each(?)
            CROSS JOIN reviews ON review_id >= value AND review_id < value || '~'""",
            (pack_list(_compute_content_ids(columns)),),
        )
        replaced_row_ids = set()
        for index, row_id, first_import_id in matches.fetchall():
            if (
                row_id in replaced_row_ids
                or not columns["posted_at"][index]
                or is_derived_id(ids[index])
                or self._execute(_ID_QUERY, (ids[index],)).fetchone()
            ):
                continue
            if first_import_id != self._import_id:
                record_first_contribution(self._store, row_id, first_import_id)
            self._execute(
                "UPDATE reviews SET former_id = review_id, review_id = ? WHERE number = ?",
                (ids[index], row_id),
            )
            replaced_row_ids.add(row_id)

    def _redirect_retired_ids(self, columns: Columns) -> Columns:
        """Return `columns` with replacements for the ids that undoing an import left unused.

        A row whose review is stored under a suffixed or corrected id gets that id. No other review
        gets a corrected review's earlier source id, because Label Studio tasks refer to it.
        """
        matches = self._execute(
            f"""SELECT key, number, 0 FROM json_each(?1)
            CROSS JOIN vacated_ids ON vacated_ids.review_id = value
            CROSS JOIN reviews ON reviews.review_id BETWEEN value || '~' AND value || '~~'
            UNION ALL
            SELECT key, number, 1 FROM json_each(?1)
            CROSS JOIN aliases ON aliases.review_id = value
                AND value NOT GLOB '{DERIVED_ID_PREFIX}*'
            CROSS JOIN reviews ON number = review""",
            (pack_list(columns["review_id"]),),
        )
        ids = list(columns["review_id"])
        for index, row_id, is_reserved in matches.fetchall():
            row = {name: values[index] for name, values in columns.items()}
            if self._is_same_review(stored := read_row(self._store, row_id), row):
                ids[index] = stored["review_id"]
            elif is_reserved and ids[index] == row["review_id"]:
                ids[index] = compute_suffixed_id(row)
        return {**columns, "review_id": ids}

    def _insert_new_rows(self, columns: Columns) -> list[tuple[Any, ...]]:
        """Insert the rows with unused ids, and return the conflicting rows."""
        ids = columns["review_id"]
        (last_row_id,) = self._execute("SELECT coalesce(max(number), 0) FROM reviews").fetchone()
        if insert_rows(self._store, columns, self._import_id) == len(ids):
            return []
        cursor = self._execute("SELECT review_id FROM reviews WHERE number > ?", (last_row_id,))
        inserted_ids = {review_id for (review_id,) in cursor}
        conflicting_rows = []
        for review_id, row in zip(ids, zip(*columns.values(), strict=True), strict=True):
            if review_id in inserted_ids:
                inserted_ids.remove(review_id)
            else:
                conflicting_rows.append(row)
        return conflicting_rows

    def _merge_rows(self, names: list[str], rows: list[tuple[Any, ...]]) -> Iterator[Row]:
        """Merge duplicates into their stored reviews, and yield other `rows` with suffixed ids."""
        id_index = names.index("review_id")
        stored_rows = self._execute(
            f"""SELECT number, reviews.import_id, cells, {",".join(names)} FROM json_each(?)
            CROSS JOIN reviews ON review_id = value
            LEFT JOIN contributions ON review = number AND contributions.import_id = ?""",
            (pack_list([values[id_index] for values in rows]) or "[]", self._import_id),
        )
        updated_values: dict[int, tuple[Any, ...]] = {}
        contributions: dict[int, str] = {}
        for values, stored_row in zip(rows, stored_rows.fetchall(), strict=True):
            row_id, first_import_id, earlier_cells = stored_row[:3]
            stored_values = updated_values.get(row_id) or stored_row[3:]
            is_shared = first_import_id != self._import_id or earlier_cells
            if stored_values == values and not is_shared:
                continue
            stored = row = dict(zip(names, values, strict=True))
            if stored_values != values:
                stored = dict(zip(names, stored_values, strict=True))
                if not self._is_same_review(stored, row):
                    yield {**row, "review_id": compute_suffixed_id(row)}
                    continue
                if updates := compute_updates(stored, row):
                    if first_import_id != self._import_id:
                        record_first_contribution(self._store, row_id, first_import_id)
                    update_row(self._store, row_id, updates)
                    updated_values[row_id] = tuple((stored | updates).values())
            if is_shared:
                if derived_id := self._derived_ids.get(row["review_id"]):
                    row = {**row, "review_id": derived_id}
                cells = pack_contribution(row, stored["text"])
                if (earlier_cells := contributions.get(row_id, earlier_cells)) != cells:
                    contributions[row_id] = (
                        merge_contributions(earlier_cells, cells) if earlier_cells else cells
                    )
        write_contributions(self._store, self._import_id, contributions)

    def _is_same_review(self, stored: Row, row: Row) -> bool:
        """Return whether two rows with one id are one review; two files may reuse a row number."""
        non_null_columns = {
            name for name, value in row.items() if None not in (value, stored[name])
        }
        differing = {name for name in non_null_columns if row[name] != stored[name]}
        if row["text"].strip(WHITESPACE) == stored["text"].strip(WHITESPACE):
            differing.discard("text")
        if self._site_ids:
            return bool({"text", "shop_id", "posted_at"} & (non_null_columns - differing))
        if "posted_at" in differing and abs(row["posted_at"] - stored["posted_at"]) >= _DAY_MS:
            return False
        shop = "shop_id" if "shop_id" in non_null_columns else "shop_name"
        return not differing & {"text", "rating", "split", shop}


def _iterate_content_keys(columns: Columns) -> Iterator[tuple[Any, ...]]:
    """Iterate over each row's (timestamp, shop, rating, text)."""
    nulls = [None] * len(columns["text"])
    times, ids, names, ratings = (
        columns.get(name, nulls) for name in ("posted_at", "shop_id", "shop_name", "rating")
    )
    shops = [shop_id or name for shop_id, name in zip(ids, names, strict=True)]
    texts = map(str.strip, columns["text"], repeat(WHITESPACE))
    return zip(times, shops, ratings, texts, strict=True)


def _compute_content_ids(columns: Columns) -> list[str]:
    return [
        DERIVED_ID_PREFIX + digest
        for digest in map(xxh3_64_hexdigest, map(orjson.dumps, _iterate_content_keys(columns)))
    ]

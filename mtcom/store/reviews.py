"""Add reviews to the store, as records or in bulk as an Arrow table."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import timedelta
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mtcom.byte_search import contains_any
from mtcom.privacy import CONTACT_PREFILTER_PATTERN, mask_contacts
from mtcom.records import Review
from mtcom.store.batches import Columns, InsertCounts, pack_list
from mtcom.store.connection import Store
from mtcom.store.identity import ReviewDeduplicator
from mtcom.store.masking import MaskFunction, load_mask_function
from mtcom.store.rows import EPOCH
from mtcom.store.schema import UNRECORDED_SOURCE

# Lone surrogates, which UTF-8 cannot encode, and NUL, at which SQLite's string functions stop.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_MILLISECOND = timedelta(milliseconds=1)
_ESCAPED_IN_JSON = bytes(range(32)) + b'"\\'


def add_reviews(
    store: Store,
    reviews: Iterable[Review],
    *,
    site_ids: bool = False,
    import_id: int = UNRECORDED_SOURCE,
) -> InsertCounts:
    """Insert new `reviews`, and merge missing values into those already stored.

    With `site_ids`, a review whose text was edited is still the same review. Without it, an id that
    a different review already uses gets a suffix.
    """
    columns = _convert_to_columns(list(reviews), load_mask_function(store))
    with store.transaction():
        deduplicator = ReviewDeduplicator(store, import_id, site_ids=site_ids)
        new_count = sum(map(deduplicator.add_batch, deduplicator.assign_ids(columns)))
    return InsertCounts(new_count, len(columns["text"]) - new_count)


def find_row_ids(store: Store, review_ids: Iterable[str]) -> dict[str, int]:
    """Map each of `review_ids` that is a current or former id to the review's row id."""
    return dict(
        store.connection.execute(
            """SELECT value, review FROM json_each(?1) CROSS JOIN aliases ON review_id = value
            UNION ALL
            SELECT value, number FROM json_each(?1) CROSS JOIN reviews ON former_id = value
            UNION ALL
            SELECT value, number FROM json_each(?1) CROSS JOIN reviews ON review_id = value""",
            (pack_list(list(map(sanitize_text, review_ids))),),
        )
    )


def sanitize_text(text: str) -> str:
    """Replace each character of `text` that SQLite cannot store with U+FFFD."""
    return _UNSTORABLE.sub("\ufffd", text)


def _convert_to_columns(reviews: list[Review], mask_text: MaskFunction) -> Columns:
    """Convert `reviews` column by column, which is faster; this is a hot path in a crawl."""

    def get_values(name: str) -> list[Any]:
        return list(map(attrgetter(name), reviews))

    def get_strings(name: str) -> list[Any]:
        cells = [cell or None for cell in get_values(name)]
        if _UNSTORABLE.search("".join(filter(None, cells))):
            return [cell and sanitize_text(cell) for cell in cells]
        return cells

    def pack_lists(name: str, normalize: Callable[[Iterable[str]], list[str]]) -> list[Any]:
        cells = get_values(name)
        if _UNSTORABLE.search("".join(chain.from_iterable(cells))):
            cells = [list(map(sanitize_text, cell)) for cell in cells]
        return [pack_list(normalize(cell)) if cell else None for cell in cells]

    mask_cached = cache(mask_text)  # shop names and tags repeat
    columns = {
        **{name: get_strings(name) for name in ("review_id", "shop_id", "split")},
        "shop_name": [cell and mask_cached(cell) for cell in get_strings("shop_name")],
        "text": [mask_text(cell) if cell else "" for cell in get_strings("text")],
        "rating": [cell and float(cell) for cell in get_values("rating")],
        "posted_at": [cell and (cell - EPOCH) // _MILLISECOND for cell in get_values("posted_at")],
        "tags": pack_lists("tags", lambda tags: sorted(set(map(mask_cached, tags)))),
        "photos": pack_lists("photos", lambda photos: list(dict.fromkeys(photos))),
    }
    for name in ("scores", "labels", "spans"):
        if any(cells := get_values(name)):
            if name == "scores":
                cells = [
                    [replace(score, name=mask_cached(score.name)) for score in cell]
                    for cell in cells
                ]
            columns[name] = list(map(pack_list, cells))
    if any(complete := get_values("spans_complete")):
        columns["spans_complete"] = [cell or None for cell in complete]
    return columns


def pack_table(table: pa.Table, mask_text: MaskFunction = mask_contacts) -> pa.Table:
    """Convert any subset of `REVIEW_SCHEMA` columns to store cells. Tags must be sorted."""
    columns = {}
    for name in table.column_names:
        column = table[name].combine_chunks()
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.int64())
        elif name in ("text", "shop_name"):
            column = _mask_strings(column, mask_text)
        elif name == "tags" and _may_contain_contacts(column.flatten()):
            rows = [sorted(set(map(mask_text, tags or ()))) for tags in column.to_pylist()]
            column = pa.array(rows, column.type)
        elif name == "scores" and _may_contain_contacts(column.flatten().field("name")):
            score_rows = [
                [{**score, "name": mask_text(score["name"])} for score in scores or ()]
                for scores in column.to_pylist()
            ]
            column = pa.array(score_rows, column.type)
        columns[name] = _pack_list_array(column) if pa.types.is_list(column.type) else column
    return pa.table(columns)


def _may_contain_contacts(strings: pa.Array) -> bool:
    """Apply the prefilter to the distinct values of `strings`, which has few."""
    return bool(pc.match_substring_regex(strings.unique(), CONTACT_PREFILTER_PATTERN).true_count)


def _mask_strings(strings: pa.Array, mask_text: MaskFunction) -> pa.Array:
    if not strings.null_count < len(strings):
        return strings
    is_candidate = pc.match_substring_regex(strings, rf"{CONTACT_PREFILTER_PATTERN}|\x00")
    mask_cached = cache(mask_text)
    cells = strings.filter(is_candidate).to_pylist()
    if masked := [mask_cached(sanitize_text(cell)) for cell in cells]:
        return pc.replace_with_mask(strings, is_candidate, pa.array(masked, strings.type))
    return strings


def _pack_list_array(lists: pa.Array) -> pa.Array:
    """Serialize `lists` as JSON. Arrow handles strings without escapes, at a tenth of the cost."""
    items = lists.flatten()
    if items.type != pa.string() or contains_any(items, _ESCAPED_IN_JSON):
        return pa.array(map(pack_list, lists.to_pylist()), pa.string())
    joined = pc.binary_join_element_wise('["', pc.binary_join(lists, '","'), '"]', "")
    return pc.if_else(pc.equal(joined, '[""]'), None, joined)

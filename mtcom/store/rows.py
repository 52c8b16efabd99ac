"""Deserialize records from the store's rows."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from mtcom.records import Label, Review, Score, Span
from mtcom.store.connection import Store

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_COLUMNS = """review_id, shop_id, shop_name, text, rating, posted_at, tags, photos, scores,
    labels, spans, spans_complete, split"""


def read_reviews(store: Store, row_ids: Iterable[int] | None = None) -> Iterator[Review]:
    """Read the reviews with `row_ids` in that order; by default all, in insertion order."""
    if row_ids is None:
        rows = store.connection.execute(f"SELECT {_COLUMNS} FROM reviews ORDER BY number")
    else:
        rows = store.connection.execute(
            f"SELECT {_COLUMNS} FROM json_each(?) CROSS JOIN reviews ON number = value",
            (orjson.dumps(list(row_ids)).decode(),),
        )
    return map(_parse_review, rows)


def unpack_list(cell: str | None) -> list[Any]:
    """Deserialize the JSON `cell` of a list column."""
    items: list[Any] = orjson.loads(cell) if cell else []
    return items


def unpack_records[Record](
    record_type: Callable[..., Record], cell: str | None
) -> tuple[Record, ...]:
    return tuple(record_type(**fields) for fields in orjson.loads(cell)) if cell else ()


def _parse_review(row: tuple[Any, ...]) -> Review:
    review_id, shop_id, shop_name, text, rating, posted_at, tags, photos, *rest = row
    scores, labels, spans, spans_complete, split = rest
    return Review(
        review_id=review_id,
        shop_id=shop_id,
        shop_name=shop_name,
        text=text,
        rating=rating,
        posted_at=None if posted_at is None else EPOCH + timedelta(milliseconds=posted_at),
        tags=tuple(unpack_list(tags)),
        photos=tuple(unpack_list(photos)),
        scores=unpack_records(Score, scores),
        labels=unpack_records(Label, labels),
        spans=unpack_records(Span, spans),
        spans_complete=bool(spans_complete),
        split=split,
    )

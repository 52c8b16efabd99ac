"""Parse a review page or a listing page according to a site profile."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import orjson

from crawler.blocks import check_json_block, check_text_block
from crawler.errors import SchemaMismatchError, TransientError
from crawler.json_paths import ABSENT, find_value, find_values
from crawler.profile import ListingSchema, Profile
from mtcom.photos import get_photo_key
from mtcom.readers.times import parse_time
from mtcom.records import Review
from mtcom.store.reviews import sanitize_text
from mtcom.store.rows import EPOCH


@dataclass(frozen=True)
class Shop:
    id: str
    name: str | None = None


@dataclass(frozen=True)
class ReviewPage:
    """`reviews` is None if the site returned null. `tags` has shop-wide review counts by tag."""

    reviews: list[Review] | None
    total: int
    tags: dict[str, int]


@dataclass(frozen=True)
class ListingPage:
    """`shops` maps ids to names."""

    total: int
    shops: dict[str, str | None]
    categories: Sequence[str] = ()
    areas: Sequence[str] = ()
    subareas: Sequence[str] = ()


def decode_response(body: bytes, profile: Profile) -> Any:
    """Parse `body` as JSON. Raise `BlockedError` for a block, `TransientError` for invalid JSON."""
    try:
        document = load_json(body)
    except ValueError as error:
        if body.lstrip()[:1] == b"{":
            raise TransientError("the JSON is truncated or malformed") from error
        check_text_block(body, profile.blocks)
        raise TransientError("expected JSON, found a web page or other text") from error
    check_json_block(document, profile.blocks)
    return document


def load_json(body: bytes | str) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        # Sites truncate text inside a surrogate pair, which only the slower parser accepts.
        try:
            return json.loads(body, strict=False)
        except RecursionError as error:
            raise ValueError("nested too deeply") from error


def read_review_page(
    document: Any, profile: Profile, shop: Shop | None = None, tag: str = ""
) -> ReviewPage:
    """Parse the reviews in `document`, and assign `tag` to every review."""
    schema = profile.page
    status = _extract_field(document, "page.status", schema.status, lambda value: value)
    if schema.status and status not in (0, "0"):
        raise TransientError(f"the site responded with {schema.status} {status!r:.40}")
    rows = _extract_field(document, "page.reviews", schema.reviews, _parse_rows)
    total = _extract_field(document, "page.total", schema.total, _parse_count)
    tags: dict[str, int] = {}
    # A shop without tags may omit the field, but every tag requires a name and a count.
    if schema.tags and find_value(document, schema.tags.partition("[]")[0]) is not ABSENT:
        names = _extract_field(
            document, "page.tags", schema.tags, lambda values: [*map(_parse_name, values)]
        )
        counts = _extract_field(
            document,
            "page.tag_counts",
            schema.tag_counts,
            lambda values: [*map(_parse_count, values)],
        )
        tags = {name: count for name, count in zip(names, counts, strict=False) if name}
    if shop is None and (shop_id := find_value(document, schema.shop)) not in (ABSENT, None):
        shop = Shop(str(shop_id))
    return ReviewPage(rows and _parse_reviews(rows, profile, shop, tag), total, tags)


def is_tag_filter_applied(total: int, tag_count: int, shop_total: int | None) -> bool:
    """Whether a list's `total` matches the tag's `tag_count` rather than `shop_total`."""
    difference = abs(total - tag_count)
    if difference and shop_total is not None and difference >= shop_total - total:
        return False
    return difference <= max(2, tag_count / 5)


def read_listing_page(body: bytes, schema: ListingSchema, profile: Profile) -> ListingPage:
    html = body.decode(errors="replace")
    assignment = re.search(re.escape(schema.state) + r"\s*=\s*(?=\{)", html)
    if not assignment:
        if html.lstrip().startswith("{"):
            decode_response(body, profile)
        check_text_block(body, profile.blocks)
        raise _make_missing_field_error("listing.state", schema.state)
    try:
        state, _ = json.JSONDecoder(strict=False).raw_decode(html, assignment.end())
    except (ValueError, RecursionError) as error:
        raise TransientError(f"the JSON of {schema.state} is truncated or malformed") from error
    rows = _extract_field(state, "listing.shops", schema.shops, _parse_rows) or []
    ids = _extract_column(rows, "listing.shop_id", schema.shop_id, _parse_id)
    names = _extract_column(rows, "listing.shop_name", schema.shop_name, _parse_name, optional=True)
    filters = (
        find_value(state, path) for path in (schema.categories, schema.areas, schema.subareas)
    )
    return ListingPage(
        _extract_field(state, "listing.total", schema.total, _parse_count),
        {shop_id: name or None for shop_id, name in zip(ids, names, strict=True)},
        *(
            [*map(str, filter_ids)] if isinstance(filter_ids, list) else []
            for filter_ids in filters
        ),
    )


def _parse_reviews(rows: list[Any], profile: Profile, shop: Shop | None, tag: str) -> list[Review]:
    schema = profile.review

    def extract_column[Value](name: str, convert: Callable[[Any], Value]) -> list[Value]:
        path = getattr(schema, name)
        return _extract_column(
            rows, f"review.{name}", path, convert, optional=name in schema.optional
        )

    def parse_rating(value: Any) -> float | None:
        stars = float(value or 0) * 5 / schema.best_rating
        if stars and not 0.5 <= stars <= 5:
            raise ValueError(value)
        return stars or None

    ids = extract_column("id", _parse_id) if schema.id else [None] * len(rows)
    shop_ids = (
        [shop.id] * len(rows)
        if shop
        else extract_column("shop", lambda value: value and str(value))
    )
    tags = (tag,) if tag else ()
    return [
        Review(
            review_id=review_id,
            shop_id=shop_id or None,
            shop_name=shop.name if shop else None,
            text=text,
            rating=stars,
            posted_at=time,
            tags=tags,
            photos=photos,
        )
        for review_id, shop_id, text, stars, time, photos in zip(
            ids,
            shop_ids,
            extract_column("text", _parse_text),
            extract_column("rating", parse_rating),
            extract_column("time", _parse_timestamp),
            extract_column("photos", _parse_photo_keys),
            strict=True,
        )
    ]


def _extract_field[Value](
    document: Any, key: str, path: str, convert: Callable[[Any], Value]
) -> Value:
    return _extract_column([document], key, path, convert)[0]


def _extract_column[Value](
    rows: list[Any], key: str, path: str, convert: Callable[[Any], Value], optional: bool = False
) -> list[Value]:
    """Extract `path` from every row. Sites omit empty fields, so only one row must have it."""
    values = find_values(rows, path) if path else [None] * len(rows)
    if rows and not optional and all(value is ABSENT for value in values):
        raise _make_missing_field_error(key, path)
    converted = []
    try:
        for value in values:
            converted.append(convert(None if value is ABSENT else value))
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        if value is ABSENT:
            raise _make_missing_field_error(key, path) from error
        actual = "an object" if isinstance(value, dict) else f"{value!r:.40}"
        raise SchemaMismatchError(
            f"the field `{path}` contains {actual}, which does not match the site profile's {key}"
        ) from error
    return converted


def _make_missing_field_error(key: str, path: str) -> SchemaMismatchError:
    return SchemaMismatchError(
        f"the field `{path}` was not found; if the site has changed, set {key} in a --site profile"
    )


def _parse_rows(value: Any) -> list[Any] | None:
    if value is None or isinstance(value, list):
        return value
    raise TypeError(value)


def _parse_count(value: Any) -> int:
    if not 0 <= int(value) < 2**31:
        raise ValueError(value)
    return int(value)


def _parse_id(value: Any) -> str:
    if not value:
        raise ValueError(value)
    return _parse_name(value)


def _parse_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list):
        raise TypeError(value)
    return "" if value is None else str(value)


def _parse_name(value: Any) -> str:
    """Sanitise a name or id for storage here, because checkpoints contain them too."""
    return sanitize_text(_parse_text(value))


def _parse_timestamp(value: Any) -> datetime | None:
    text = str(value or "")
    if len(text) == 13 and text.isdecimal():  # fast path: epoch milliseconds
        return EPOCH + timedelta(0, 0, 0, int(text))
    milliseconds = parse_time(text) if text else None
    return None if milliseconds is None else EPOCH + timedelta(milliseconds=milliseconds)


def _parse_photo_keys(urls: Any) -> tuple[str, ...]:
    return tuple(map(get_photo_key, filter(None, [urls] if isinstance(urls, str) else urls or ())))

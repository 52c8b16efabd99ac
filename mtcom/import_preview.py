"""The first rows of a file, as `import --dry-run` shows them."""

from collections.abc import Iterable
from typing import Any

from mtcom.privacy import mask_contacts
from mtcom.records import REVIEW_SCHEMA
from mtcom.store.reviews import sanitize_text

PREVIEW_ROW_COUNT = 5

_FREE_TEXT_FIELDS = ("text", "shop_name", "tags", "scores")


def make_preview(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return `rows` of `Review` fields with only the values that are stored, masked likewise."""
    return [
        {
            name: _clean_value(row[name], is_masked=name in _FREE_TEXT_FIELDS)
            for name in REVIEW_SCHEMA.names
            if row.get(name) or name == "text"
        }
        for row in rows
    ]


def _clean_value(value: object, *, is_masked: bool) -> object:
    match value:
        case str():
            return sanitize_text(mask_contacts(value) if is_masked else value)
        case list() | tuple():
            return [_clean_value(item, is_masked=is_masked) for item in value]
        case dict():
            return {key: _clean_value(item, is_masked=is_masked) for key, item in value.items()}
    return value

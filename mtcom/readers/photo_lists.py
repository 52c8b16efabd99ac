"""Parse cells that list a review's photos by URL or path."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from mtcom.byte_search import concatenate_bytes, contains_any
from mtcom.photos import get_photo_key
from mtcom.readers.cells import NULL_VALUES, parse_distinct, parse_literal

_STRING_LIST_TYPE = pa.list_(pa.string())
_SUFFIX = r"\.(?:jpe?g|png|webp|gif|bmp)"
_URL = re.compile(r"(?:https?:)?//", re.IGNORECASE)
_PUNCTUATION = r"""\s,，、;；|'"\[\]"""
# URLs may contain commas and paths spaces, so split only before a URL or after an extension.
_SEPARATOR_PATTERN = re.compile(
    rf"[{_PUNCTUATION}]{{1,40}}+(?=(?:https?:)?//)|(?<=\.jpg|\.png|\.gif|\.bmp|jpeg|webp)[{_PUNCTUATION}]+|[\n;；]",
    re.IGNORECASE,
)


def is_url(photo: str) -> bool:
    return _URL.match(photo) is not None


def looks_like_photos(cell: str) -> bool:
    return re.search(rf"[\w:]\\?[/\\]|{_SUFFIX}", cell, re.IGNORECASE) is not None


def parse_photos(cells: pa.Array) -> pa.Array:
    """Parse each cell into a list. URLs become store keys, and paths stay unchanged."""
    lists = _parse_plain_urls(cells)
    return parse_distinct(cells, parse_photo_cell, _STRING_LIST_TYPE) if lists is None else lists


def _parse_plain_urls(cells: pa.Array) -> pa.Array | None:
    """Vectorized fast path for plain URLs with one separator. Return None if it does not apply."""
    trimmed = pc.ascii_trim(cells, "[]\"' ,;|")
    trimmed = pc.if_else(pc.equal(trimmed, ""), None, trimmed)
    lengths = pc.binary_length(trimmed).fill_null(0)
    separator = _SEPARATOR_PATTERN.search(
        trimmed[lengths.index(pc.max(lengths)).as_py()].as_py() or ""
    )
    lists = pc.split_pattern(trimmed, separator[0] if separator else "|")
    urls = lists.flatten()
    if pc.starts_with(urls, "http").false_count or pc.match_substring(urls, "://").false_count:
        return None
    # \xe3 and \xef are the UTF-8 lead bytes of full-width punctuation.
    if contains_any(urls, b" \t\r\n,;|'\"[]{}\\\xe3\xef"):
        return None
    if contains_any(urls, b"@%") or b"/w.h/" in concatenate_bytes(urls):
        keys = pa.array(list(map(get_photo_key, urls.to_pylist())))
        return pa.ListArray.from_arrays(lists.offsets, keys, mask=lists.is_null())
    return lists


def parse_photo_cell(cell: str) -> list[str]:
    has_bare_backslash = re.search(r"(?<!\\)\\(?![\\/]|u[0-9a-f]{4})", cell)  # as in photos\1.jpg
    value = None if has_bare_backslash else parse_literal(cell)
    parts = _SEPARATOR_PATTERN.split(cell) if value is None else _iter_references(value)
    photos = {part.strip("[]'\" \t\r\n,|"): None for part in parts}
    return [
        get_photo_key(photo) if is_url(photo) else photo
        for photo in photos
        if photo not in NULL_VALUES
    ]


def _iter_references(value: object) -> Iterator[str]:
    """Yield the strings in `value`. For an object with several sizes, prefer a non-thumbnail."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _iter_references(item)
    elif isinstance(value, dict):
        keys = [key for key, child in value.items() if looks_like_photos(str(child))]
        if keys:
            best_key = min(keys, key=lambda key: bool(re.search("thumb|small", str(key).lower())))
            yield from _iter_references(value[best_key])

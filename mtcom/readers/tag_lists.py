"""Parse cells that list a review's tags."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtcom.byte_search import contains_any
from mtcom.readers.cells import NULL_VALUES, get_item_name, parse_distinct, parse_literal

_TAG_CLOUD_PATTERN = (
    r"""[(（]\s*\d+\+?\s*[)）]|["']count["']|^[^\[]*[^\d\s][:： ] ?\d+($|[,，;| }])"""
)
_SEPARATORS = "|,，、;；/#\n\t"
_SEPARATOR_PATTERN = re.compile(rf"[{_SEPARATORS}]|(?<![a-zA-Z])\s|\s(?![a-zA-Z])")


def parse_tags(cells: pa.Array) -> pa.Array:
    """Return each review's sorted tags. A shop's tag cloud, detected by its counts, becomes null.

    There are far fewer distinct parts than distinct cells, so Arrow splits the cells and Python
    parses each distinct part once.
    """
    is_cloud = pc.match_substring_regex(cells, _TAG_CLOUD_PATTERN)
    parts = pc.split_pattern(pc.if_else(is_cloud, "", cells), _detect_separator(cells))
    lists = parse_distinct(parts.flatten(), _parse_tag_part, pa.list_(pa.string()))
    tags = lists.flatten()
    rows = pc.list_parent_indices(parts).take(pc.list_parent_indices(lists)).to_numpy()
    names = tags.unique().sort()
    pairs = np.sort(rows * len(names) + pc.index_in(tags, names).to_numpy())
    rows, codes = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], max(len(names), 1))
    offsets = np.searchsorted(rows, np.arange(len(cells) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, names.take(codes), mask=is_cloud)


def _detect_separator(cells: pa.Array) -> str:
    """Return the most frequent separator, or NUL if `cells` contain JSON that must not be split."""
    if contains_any(cells, b"{\\"):
        return "\0"
    return max(_SEPARATORS, key="".join(cells[:100].to_pylist()).count)


def _parse_tag_part(part: str) -> list[str]:
    value = parse_literal(part)
    if isinstance(value, list | dict):
        items = value if isinstance(value, list) else [value]
        tags = [
            get_item_name(item) if isinstance(item, dict) else str(item or "") for item in items
        ]
    else:
        tags = _SEPARATOR_PATTERN.split(part)
    return list({tag.strip("[]'\" \t\r\u3000") for tag in tags} - NULL_VALUES)

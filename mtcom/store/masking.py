"""Mask incoming texts so that they still match what a migrated store contains.

Format version 1 masked by other rules, and a review's identity depends on its masked text. An
incoming text that the store already contains therefore gets its stored form, which `build` masks.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

from mtcom.privacy import mask_contacts
from mtcom.store.connection import Store

MaskFunction = Callable[[str], str]

_SHORTEST_MASK = "*" * 6
_CONTACT_PATTERN = re.compile(r"[!-~！-～\s‐-—]*[\d@＠][!-~！-～\s‐-—]*")
_MASK_PATTERN = re.compile(r"\*+")


def record_legacy_texts(store: Store) -> None:
    """Fill `legacy_texts` with the stored strings that the current rules may mask differently."""
    rows = store.connection.execute(
        """SELECT text FROM reviews
        UNION ALL SELECT DISTINCT shop_name FROM reviews
        UNION ALL SELECT DISTINCT value
        FROM (SELECT DISTINCT tags FROM reviews WHERE json_valid(tags)), json_each(tags)"""
    )
    texts = {
        text.strip()
        for (text,) in rows
        if isinstance(text, str) and (_SHORTEST_MASK in text or mask_contacts(text) != text)
    }
    store.connection.executemany("INSERT INTO legacy_texts VALUES (?)", zip(texts))


@lru_cache(1)  # a crawl asks once per page
def load_mask_function(store: Store) -> MaskFunction:
    """Return the function that masks a text for `store`. It does not use the connection."""
    texts_by_length = defaultdict[int, list[str]](list)
    for (legacy_text,) in store.connection.execute("SELECT text FROM legacy_texts"):
        texts_by_length[len(legacy_text)].append(legacy_text)

    def mask_text(text: str) -> str:
        stripped = text.strip()
        candidates = texts_by_length.get(len(stripped), ())
        if matches := [legacy for legacy in candidates if _is_masked_form(legacy, stripped)]:
            return text.replace(stripped, min(matches, key=lambda legacy: legacy.count("*")))
        return mask_contacts(text)

    return mask_text if texts_by_length else mask_contacts


def _is_masked_form(masked: str, text: str) -> bool:
    """Return whether `masked` is the equally long `text` with only numbers and addresses masked."""
    return all(
        character in ("*", original) for character, original in zip(masked, text, strict=True)
    ) and all(
        text.startswith(mask[0], mask.start()) or _CONTACT_PATTERN.fullmatch(text, *mask.span())
        for mask in _MASK_PATTERN.finditer(masked)
    )

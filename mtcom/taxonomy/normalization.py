"""Normalize the spelling variants of a word or a tag."""

import re
import unicodedata
from functools import cache

from opencc import OpenCC

_BRACKETED_COUNT = re.compile(r"[(\[【] ?\d[\d.,]*[万wk]?\+?[条人]? ?[)\]】]$")
_BARE_COUNT = re.compile(r"(?<=[一-鿿])\d+\+?$")


@cache
def _get_converter(conversion: str) -> OpenCC:
    return OpenCC(conversion)


def normalize_text(text: str) -> str:
    """Convert `text` to half-width, lower-case, simplified Chinese."""
    folded = unicodedata.normalize("NFKC", text).lower().strip()
    return str(_get_converter("t2s").convert(folded.encode(errors="replace").decode()))


def to_traditional(text: str) -> str:
    return str(_get_converter("s2tw").convert(text))


def normalize_tag(tag: str) -> str:
    """Normalize `tag`, and strip spaces, punctuation and a count as in `味道赞(100)`."""
    text = _BRACKETED_COUNT.sub("", normalize_text(tag))
    stripped = "".join(
        character for character in text if unicodedata.category(character)[0] in "LNS"
    )
    return _BARE_COUNT.sub("", stripped) or text

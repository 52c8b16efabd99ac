"""Restore the text of a tokenised sentence."""

import re
import unicodedata
from collections.abc import Sequence

_CHINESE = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uff60\U00020000-\U0003ffff"
_TOKEN_SPACES = re.compile(f"(?<=[{_CHINESE}]) +|(?<! ) ++(?=[{_CHINESE}])")


def join_tokens(tokens: Sequence[str]) -> tuple[str, list[int]]:
    """Return the detokenised text and the start offset of each of `tokens` in it.

    Tokens are separated by a space, except next to a wide (Chinese) character.
    """
    text, token_offsets = "", []
    for token in tokens:
        if text and not (_is_wide_character(text[-1]) or _is_wide_character(token[0])):
            text += " "
        token_offsets.append(len(text))
        text += token
    return text, token_offsets


def remove_token_spaces(text: str) -> str:
    """Remove the spaces beside Chinese characters, and leave all other spacing as it is."""
    return _TOKEN_SPACES.sub("", text)


def _is_wide_character(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")

"""Find the phrases of a taxonomy's `[urgent]` table in a review, unless they are negated."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick

from mtcom.taxonomy.normalization import to_traditional

_NEGATIONS, _IGNORED = "negations", "ignored"  # keys of the table that are not kinds
_GAP = r"(?:[^\Wa-z]{0,6}?|(?: [a-z']{1,20}){0,2}? )"
_NEGATION_WINDOW = 60  # characters before a phrase
_CONJUNCTION = re.compile(r"[和或与、]?|,? (?:or|nor|and) ")


class UrgentMatch(NamedTuple):
    start: int
    end: int
    kind: str


class UrgentMatcher:
    def __init__(self, phrases_by_kind: Mapping[str, Sequence[str]]) -> None:
        variants = {
            kind: {*phrases, *map(to_traditional, phrases)}
            for kind, phrases in phrases_by_kind.items()
        }
        negations = _join_patterns(variants.pop(_NEGATIONS, ()))
        self._negation = _compile_pattern(negations)
        self._final_negation = _compile_pattern(rf"(?:{negations}) ?\Z")
        self._ignored = _compile_pattern(_join_patterns(variants.pop(_IGNORED, ())))
        self._patterns = {
            kind: _compile_pattern(_join_patterns(phrases, capture_gaps=True))
            for kind, phrases in variants.items()
        }
        # Few reviews contain any phrase's last part, and the automaton rejects the rest quickly.
        last_parts = {
            parts[-1]
            for phrases in variants.values()
            for phrase in phrases
            if (parts := phrase.replace("*", " ").split())
        }
        self._prefilter = AhoCorasick(last_parts)

    def find_matches(self, text: str) -> list[UrgentMatch]:
        """Return the phrases that `text` asserts, in order and without overlaps."""
        if not self._prefilter.find_matches_as_indexes(text.lower()):
            return []
        ignored_offsets = {
            offset for match in self._ignored.finditer(text) for offset in range(*match.span())
        }
        candidates = [
            (match, kind)
            for kind, pattern in self._patterns.items()
            for match in pattern.finditer(text)
            if ignored_offsets.isdisjoint(range(*match.span()))
        ]
        matches: list[UrgentMatch] = []
        previous_end, is_negated = 0, False
        for match, kind in sorted(candidates, key=lambda item: (item[0].start(), -item[0].end())):
            start, end = match.span()
            if start >= previous_end:
                # A negation covers a list, as in 没有苍蝇和蟑螂.
                is_conjoined = bool(_CONJUNCTION.fullmatch(text, previous_end, start))
                is_negated = (is_negated and is_conjoined) or self._is_negated(text, match)
                previous_end = end
                if not is_negated:
                    matches.append(UrgentMatch(start, end, kind))
        return matches

    def _is_negated(self, text: str, match: re.Match[str]) -> bool:
        """Whether a negation precedes `match`, or is in one of its gaps, as in 肚子没有痛."""
        window_start = max(match.start() - _NEGATION_WINDOW, 0)
        return bool(self._final_negation.search(text, window_start, match.start())) or any(
            map(self._negation.search, filter(None, match.groups()))
        )


def _join_patterns(phrases: Iterable[str], capture_gaps: bool = False) -> str:
    """Return a regular expression that matches any of `phrases`, trying the longest first."""
    gap = f"({_GAP})" if capture_gaps else _GAP
    patterns = [
        r"(?<![a-z\d])" * (phrase[0].isascii() and phrase[0].isalnum())
        + gap.join(re.escape(part.strip()) for part in phrase.split("*"))
        + r"(?![a-z\d])" * (phrase[-1].isascii() and phrase[-1].isalnum())
        for phrase in sorted(phrases, key=lambda phrase: (-len(phrase), phrase))
        if phrase.strip("* ")
    ]
    return "|".join(patterns) or "(?!)"


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)

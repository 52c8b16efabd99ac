"""Find the opinion that a review gives on a term, as 慢 in 上菜实在太慢了."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter

from mtcom.labels.scanner import AMOUNT, HEADING, NEGATION, OPINION, SOFTENER, TERM, TOPIC, Scanner
from mtcom.records import Polarity
from mtcom.report.language import is_chinese

_MAX_FORWARD_GAP, _MAX_BACKWARD_GAP, _MAX_NEGATION_GAP = 12, 3, 3  # in characters
_MAX_CHINESE_LENGTH, _MAX_WORD_COUNT = 6, 3  # a longer opinion rarely recurs
_CLAUSE_WINDOW = 60
_get_start = itemgetter(1)  # of a scanner match
_CLAUSE_END = re.compile(r"[^\w '’-]| (?:and|but|so|because|though)\b|(?<=[^ -~]) ", re.IGNORECASE)
_FUNCTION_WORDS = re.compile(
    r"\b(?:the|an?|our|my|their|its?|is|are|was|were|be|been|felt|very|really|so|too|quite|pretty"
    r"|extremely|rather|bit|just|also)\b|^(?:[也都还就是很太挺蛮超真的]|非常|特别|比较)+|[了的啊呀哦吧]+$"
)


class OpinionFinder:
    """Pairs the terms of one `text` with the lexicon's words, or else with their clauses."""

    def __init__(self, scanner: Scanner, text: str) -> None:
        self._scanner, self._text = scanner, text
        self._matches = scanner.find_matches(text)
        self._is_chinese = 2 * len(text) < len(text.encode()) or is_chinese(text)  # fast path first

    def ends_in_opinion(self, start: int, end: int) -> bool:
        """Whether the last lexicon word in [`start`, `end`) is itself an opinion."""
        if (index := self._find_index(end) - 1) < 0:
            return False
        token_index, word_start, word_end = self._matches[index]
        token = self._scanner.tokens[token_index]
        is_standalone = word_end == end or not token.needs_boundary
        return token.kind == OPINION and word_start >= start and is_standalone

    def find_opinion(self, start: int, end: int, polarity: Polarity) -> str:
        """Return the opinion on the term at [`start`, `end`), or "" if none fits `polarity`."""
        if not self._is_chinese and (opinion := self._extract_clause(start, end)):
            return opinion  # the built-in lexicon has "good", but no English negation
        accepted_signs = (1 if polarity == "positive" else -1, None)
        rejected: list[tuple[str, int | None]] = []
        for opinion, sign in chain(self._iter_following(end), self._iter_preceding(start)):
            if sign in accepted_signs:
                return opinion
            rejected.append((opinion, sign))
        if not rejected:
            return self._extract_clause(start, end)
        return next((opinion for opinion, sign in rejected if sign == 0), "")

    def _iter_following(self, term_end: int) -> Iterator[tuple[str, int | None]]:
        """Yield the opinions after a term, up to the next term or the end of the sentence."""
        subject_end = term_end
        for index in range(self._find_index(term_end), len(self._matches)):
            token_index, start, end = self._matches[index]
            kind = self._scanner.tokens[token_index].kind
            if start - subject_end > _MAX_FORWARD_GAP or kind == HEADING:
                return
            if kind > HEADING and self._text[start] not in "，,":
                return
            if kind == TERM:  # 烤鸭的味道 and 环境和服务 share the opinion that follows
                if (
                    subject_end < start
                    and self._text[subject_end:start] not in self._scanner.fillers
                ):
                    return
                subject_end = end
            elif opinion := self._read_opinion(index):
                yield opinion
            elif kind == NEGATION and not self._text[end : end + 1].isalpha():  # 分量不够
                yield self._text[start:end], -1

    def _iter_preceding(self, term_start: int) -> Iterator[tuple[str, int | None]]:
        """Yield the opinion directly before a term, as in 很棒的烤鸭 and 没有停车位."""
        if (index := self._find_index(term_start) - 1) < 0:
            return
        token_index, start, end = self._matches[index]
        if self._scanner.tokens[token_index].kind == NEGATION and end == term_start:
            yield self._text[start:end], -1
        elif term_start - end <= _MAX_BACKWARD_GAP and (opinion := self._read_opinion(index)):
            yield opinion

    def _read_opinion(self, index: int) -> tuple[str, int | None] | None:
        """Return match `index` with its negation, and its sign, which is None for an amount."""
        token_index, start, end = self._matches[index]
        token, word = self._scanner.tokens[token_index], self._text[start:end].casefold()
        if token.kind not in (TOPIC, OPINION, AMOUNT):
            return None
        modifiers = {
            self._scanner.tokens[modifier_index].kind: self._text[modifier_start:modifier_end]
            for modifier_index, modifier_start, modifier_end in self._matches[
                max(index - 2, 0) : index
            ]
            if start - modifier_end <= _MAX_NEGATION_GAP
            and self._text[modifier_end - 1 : start].isalpha()
        }
        after = self._text[end : end + 1]
        is_inside_word = after.isalpha() and after not in self._scanner.fillers
        if token.needs_boundary and is_inside_word and (word.isascii() or not modifiers):
            return None
        if token.kind == TOPIC:
            return (modifiers[SOFTENER] + word, -1) if SOFTENER in modifiers else None
        sign = None if token.kind == AMOUNT else token.sign
        if negation := modifiers.get(NEGATION):
            prefix = "不" if "不" in negation else negation  # 不太好 and 不是很好 count as 不好
            return prefix + word, sign and -sign
        return word, sign

    def _find_index(self, offset: int) -> int:
        return bisect_left(self._matches, offset, key=_get_start)

    def _extract_clause(self, start: int, end: int) -> str:
        """Return the rest of the term's clause without function words, if it is short."""
        after = _CLAUSE_END.split(self._text[end : end + _CLAUSE_WINDOW])[0]
        before = _CLAUSE_END.split(self._text[max(start - _CLAUSE_WINDOW, 0) : start])[-1]
        words = _FUNCTION_WORDS.sub("", (after.strip() or before).casefold()).split()
        opinion = " ".join(words)
        is_short = len(opinion) <= _MAX_CHINESE_LENGTH or opinion.isascii()
        return opinion if is_short and len(words) <= _MAX_WORD_COUNT else ""

"""Find a taxonomy's words, headings and punctuation in a text, in one pass."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick, MatchKind

from mtcom.taxonomy.model import Taxonomy, Word
from mtcom.taxonomy.normalization import to_traditional

# Token kinds are integers because enums are several times slower in the parsing loop.
# They are ordered, so that one comparison selects a group.
TERM, TOPIC, OPINION, AMOUNT = range(4)  # content words
NEGATION, SOFTENER, DEGREE, HYPOTHETICAL, FILLER, IGNORED = range(4, 10)  # function words
HEADING, PAUSE, FULL_STOP, SECTION_END = range(10, 14)  # clause delimiters

_KIND_AND_SIGN = {
    "terms": (TERM, 0),
    "more_is_better": (TERM, 1),
    "more_is_worse": (TERM, -1),
    "topics": (TOPIC, 0),
    "positive": (OPINION, 1),
    "neutral": (OPINION, 0),
    "negative": (OPINION, -1),
    "more": (AMOUNT, 1),
    "less": (AMOUNT, -1),
    "negations": (NEGATION, 0),
    "softeners": (SOFTENER, 0),
    "degrees": (DEGREE, 0),
    "wishes": (HYPOTHETICAL, 0),
    "conjunctions": (FILLER, 0),
    "fillers": (FILLER, 0),
    "ignored": (IGNORED, 0),
}
_PUNCTUATION = {
    PAUSE: ["，", ",", "~", "～", "　"],
    FULL_STOP: ["。", ". ", "..", "！", "!", "？", "?", "；", ";", "…"],
    SECTION_END: ["\n", "\\n", "【"],
}
_HEADING_FORMS = ("【{}】", "[{}]", "「{}」", "『{}』", "〖{}〗", "《{}》", "#{}#", "{}：", "{}:")
# Names that Meituan inserts into a text: 「#套餐：豪华双人餐」, 「#极品虾滑」 and #极品虾滑#.
_INSERTED_NAME = re.compile(
    r"「#(?P<deal>套餐[:：])?[^」\n]{1,80}」|(?P<hashtag>#[^#，。！\n]{2,30}#)"
)


class Token(NamedTuple):
    """A lexicon token.

    `sign` is the direction of an opinion or an amount. For a term, it is 1 if more is better and -1
    if more is worse.
    """

    kind: int
    aspect: str | None = None
    sign: int = 0
    needs_boundary: bool = False  # one character or Latin letters: often a substring of a word


def make_token(word: Word) -> Token:
    kind, sign = _KIND_AND_SIGN[word.role]
    return Token(kind, word.aspect, sign)


class Scanner:
    """An Aho-Corasick automaton with leftmost-longest matching."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        base_patterns = dict(_generate_patterns(taxonomy))
        # Matching every variant is faster than normalizing each text, and preserves offsets.
        patterns: dict[str, Token] = {}
        for convert in (to_traditional, str.upper, str.title, str.capitalize, str):
            patterns |= {convert(pattern): token for pattern, token in base_patterns.items()}
        self._automaton = AhoCorasick(patterns, MatchKind.LeftmostLongest, store_patterns=False)
        self.tokens = list(patterns.values())
        words = taxonomy.words.items()
        self.conjunctions = {text for text, word in words if word.role == "conjunctions"}
        self.fillers = self.conjunctions | {text for text, word in words if word.role == "fillers"}

    def find_matches(self, text: str) -> list[tuple[int, int, int]]:
        """Return (index into `tokens`, start, end) for each match in `text`, in order."""
        try:
            matches = self._automaton.find_matches_as_indexes(text)
        except UnicodeEncodeError:  # a lone surrogate, e.g. from a command-line argument
            return self.find_matches(text.encode(errors="replace").decode())
        return self._filter_inserted_names(text, matches) if "#" in text else matches

    def _filter_inserted_names(
        self, text: str, matches: list[tuple[int, int, int]]
    ) -> list[tuple[int, int, int]]:
        """Drop the `matches` inside a deal's name, and all but the subjects inside a dish's."""
        term_ends = {end for index, _, end in matches if self.tokens[index].kind == TERM}
        max_kind_by_offset: dict[int, int] = {}
        for name in _INSERTED_NAME.finditer(text):
            # A hashtag that does not end in a term, such as #太难吃了#, is the reviewer's own.
            if not name["hashtag"] or name.end() - 1 in term_ends:
                max_kind = TERM - 1 if name["deal"] else TOPIC
                max_kind_by_offset |= dict.fromkeys(range(*name.span()), max_kind)
        return [
            match
            for match in matches
            if self.tokens[match[0]].kind <= max_kind_by_offset.get(match[1], SECTION_END)
        ]


@lru_cache(maxsize=8)
def get_scanner(taxonomy: Taxonomy) -> Scanner:
    return Scanner(taxonomy)


def _generate_patterns(taxonomy: Taxonomy) -> Iterator[tuple[str, Token]]:
    for kind, symbols in _PUNCTUATION.items():
        for symbol in symbols:
            yield symbol, Token(kind)
    for text, word in taxonomy.words.items():
        token = make_token(word)
        if token.kind != FILLER or len(text) > 1:  # particles are frequent, and mask no word
            is_single_character = len(text) == 1 and token.kind in (TOPIC, OPINION, AMOUNT)
            yield (
                text,
                token._replace(
                    needs_boundary=text[0].isalpha() and (is_single_character or text.isascii())
                ),
            )
    for name, aspect in taxonomy.headings.items():
        term = make_token(taxonomy.words.get(name, Word("terms")))
        heading = Token(HEADING, aspect, term.sign if term.kind == TERM else 0)
        for form in _HEADING_FORMS:
            yield form.format(name), heading

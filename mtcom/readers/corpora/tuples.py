"""One sentence per line with its triplets or quadruples: ASTE, ASQP, TASD and ACOS."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mtcom.errors import UserError
from mtcom.readers.corpora.file import CorpusFile
from mtcom.readers.corpora.tokens import join_tokens
from mtcom.readers.labels.annotations import IMPLICIT_TERM, Annotation
from mtcom.readers.labels.aspects import get_parent_aspect, split_category
from mtcom.readers.labels.values import POLARITY_BY_INDEX, parse_polarity_word
from mtcom.records import Review

# Python's parser raises RecursionError or MemoryError on deeply nested input.
_PARSE_ERRORS = (
    ValueError,
    SyntaxError,
    TypeError,
    LookupError,
    AttributeError,
    RecursionError,
    MemoryError,
)
_ACOS_QUADRUPLE = re.compile(r"(-?\d+),(-?\d+) (\S+) ([012]) -?\d+,-?\d+")


class _Sentence:
    def __init__(self, tokenised_text: str) -> None:
        self._tokens = tokenised_text.split()
        self.text, self._offsets = join_tokens(self._tokens)

    def locate_tokens(self, first_index: int, last_index: int) -> dict[str, Any]:
        """Return the `Annotation` fields of the term with these token indices. -1 is implicit."""
        if first_index == -1:
            return {"term": IMPLICIT_TERM}
        if not 0 <= first_index <= last_index:
            raise ValueError(first_index)
        end = self._offsets[last_index] + len(self._tokens[last_index])
        return {"start": self._offsets[first_index], "end": end}

    def contains(self, phrase: str) -> bool:
        return "".join(phrase.lower().split()) in "".join(self._tokens).lower()


def is_triplets(lines: list[str]) -> bool:
    return re.search(r"####\s*\[(\s*[(\[]\s*[(\[].*)?\]$", _find_annotated_line(lines)) is not None


def is_quadruples(lines: list[str]) -> bool:
    return re.search(r"""####\s*\[\s*[(\[]\s*['"].*\]$""", _find_annotated_line(lines)) is not None


def is_acos(lines: list[str]) -> bool:
    return _ACOS_QUADRUPLE.fullmatch(lines[0].rpartition("\t")[2]) is not None


def read_tuples(file: CorpusFile) -> Iterator[Review]:
    expected = (
        "space-separated tokens, ####, and tuples of valid token indices or of words, such as "
        "[((0, 1), (2, 5), 'POS')] or [['soup', 'food quality', 'positive', 'rich']]"
    )
    return _read_lines(file, _parse_tuple_line, expected)


def read_acos(file: CorpusFile) -> Iterator[Review]:
    expected = (
        "space-separated tokens, then tab-separated quadruples such as 1,2 FOOD#QUALITY 2 3,4"
    )
    return _read_lines(file, _parse_acos_line, expected)


def _find_annotated_line(lines: list[str]) -> str:
    return next((line for line in lines if not re.search(r"####\s*\[\]$", line)), lines[0])


def _read_lines(
    file: CorpusFile, parse_line: Callable[[str], tuple[str, list[Annotation]]], expected: str
) -> Iterator[Review]:
    for line_number, line in file.iter_lines():
        try:
            text, annotations = parse_line(line)
        except _PARSE_ERRORS as error:
            raise UserError(
                f"{file.path}, line {line_number}: expected {expected}; found {line[-80:]!r}. "
                "Fix the line."
            ) from error
        yield file.build_review(text, annotations)


def _parse_tuple_line(line: str) -> tuple[str, list[Annotation]]:
    tokenised_text, tuples = line.rsplit("####", 1)
    sentence = _Sentence(tokenised_text)
    return sentence.text, [
        _parse_tuple(items, sentence) for items in ast.literal_eval(tuples.strip())
    ]


def _parse_tuple(items: Sequence[Any], sentence: _Sentence) -> Annotation:
    """Parse a term followed by its polarity, category and opinion, whose order varies by corpus."""
    term, *others = items
    words = [item for item in others if isinstance(item, str)]
    polarity_word = next(filter(parse_polarity_word, words), "")
    if not (polarity := parse_polarity_word(polarity_word)):
        raise ValueError(items)
    words.remove(polarity_word)
    phrases = [word for word in words if word != IMPLICIT_TERM]
    category = next((phrase for phrase in phrases if _is_category(phrase, sentence)), None)
    if not isinstance(term, str):
        indices = (term[0], term[-1]) if term else (-1, -1)
        return Annotation(category, polarity, **sentence.locate_tokens(*indices))
    opinion = next((phrase for phrase in phrases if phrase != category), None)
    return Annotation(category, polarity, term=term or IMPLICIT_TERM, opinion=opinion)


def _is_category(phrase: str, sentence: _Sentence) -> bool:
    """Whether `phrase` is a category. An opinion is always quoted from `sentence`."""
    is_attribute = re.search("general|quality|prices|options|miscellaneous", phrase, re.IGNORECASE)
    is_known = get_parent_aspect(phrase) and len(split_category(phrase)) > 1 and is_attribute
    return bool(is_known) or not sentence.contains(phrase)


def _parse_acos_line(line: str) -> tuple[str, list[Annotation]]:
    tokenised_text, *quadruples = line.split("\t")
    sentence, annotations = _Sentence(tokenised_text), []
    for quadruple in filter(None, map(str.strip, quadruples)):
        if not (match := _ACOS_QUADRUPLE.fullmatch(quadruple)):
            raise ValueError(quadruple)
        term = sentence.locate_tokens(int(match[1]), int(match[2]) - 1)
        annotations.append(Annotation(match[3], POLARITY_BY_INDEX[match[4]], **term))
    return sentence.text, annotations

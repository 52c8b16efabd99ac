"""Sentences with a tag per token: CoNLL columns, PyABSA's `.atepc`, and `text####token=TAG`."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import chain, groupby
from typing import NamedTuple

from mtcom.errors import UserError
from mtcom.readers.corpora.file import CorpusFile
from mtcom.readers.corpora.tokens import join_tokens
from mtcom.readers.grouping import group_by_key
from mtcom.readers.labels.annotations import AnnotatedPolarity, Annotation
from mtcom.readers.labels.values import POLARITY_BY_INDEX, POLARITY_BY_SIGN, parse_polarity_word
from mtcom.readers.text import open_text
from mtcom.records import Polarity, Review

_TAG = re.compile(r"O|([BIESTMLU])(?:[-_](\S+))?")
_UNNAMED_KINDS = {"", "a", "t", "asp", "aspect", "term", "targ", "target"}
_PADDINGS = {"-100", "-999"}
_COMMENT = re.compile(r"-DOCSTART-|# \w+ ?=")


class _Token(NamedTuple):
    """`label` is PyABSA's polarity column, or "" if the file has none."""

    text: str
    tag: str
    label: str


class _Term(NamedTuple):
    start: int
    end: int
    category: str | None
    polarity: AnnotatedPolarity | None


def is_token_columns(lines: list[str]) -> bool:
    return _find_tag_column(lines) is not None


def is_inline_tags(lines: list[str]) -> bool:
    _, separator, pairs = lines[0].rpartition("####")
    return bool(separator and pairs) and all(
        "=" in pair and _TAG.fullmatch(pair.rpartition("=")[2]) for pair in pairs.split()
    )


def read_inline_tags(file: CorpusFile) -> Iterator[Review]:
    for line_number, line in file.iter_lines():
        if not is_inline_tags([line]):
            raise UserError(
                f"{file.path}, line {line_number}: expected a text, #### and pairs such as "
                f"soup=T-POS; found {line[-80:]!r}. Fix the line."
            )
        pairs = (pair.rpartition("=") for pair in line.rpartition("####")[2].split())
        tokens = [_Token(text or "=", tag, "") for text, _, tag in pairs]
        text, terms = _decode_terms(tokens, parse_polarity_word)
        yield _build_review(file, text, terms)


def read_token_columns(file: CorpusFile) -> Iterator[Review]:
    """PyABSA repeats a sentence for each of its terms, so equal sentences are one review."""
    get_codes = cache(partial(_infer_codes, file))

    def parse_label(label: str) -> AnnotatedPolarity | None:
        if label in _PADDINGS or not re.fullmatch(r"-?\d+", label):
            return parse_polarity_word(label)
        return get_codes().get(label)

    sentences = (_decode_terms(tokens, parse_label) for tokens in _iter_sentences(file))
    for copies in group_by_key((text, (text, terms)) for text, terms in sentences):
        if len(copies) > 1:
            file.notes["repeats of a sentence merged"] += len(copies) - 1
        yield _build_review(file, copies[0][0], [term for _, terms in copies for term in terms])


def _find_tag_column(lines: list[str]) -> int | None:
    """Return the (negative) index of the last column of tags, which has both `O` and a term."""
    rows = [line.split() for line in lines if not _COMMENT.match(line)]
    if not rows or len({len(row) for row in rows if len(row) > 1}) > 2 or max(map(len, rows)) > 10:
        return None
    for index in (-1, -2):
        tags = {row[index] if len(row) >= -index else "" for row in rows}
        if "O" in tags and len(tags) > 1 and all(map(_TAG.fullmatch, tags)):
            return index
    return None


def _iter_sentences(file: CorpusFile) -> Iterator[list[_Token]]:
    tag_index = _find_tag_column(file.read_first_lines()) or -1
    with open_text(file.path, encoding=file.encoding) as lines:
        rows = (
            (number, line.split())
            for number, line in enumerate(lines, 1)
            if not _COMMENT.match(line)
        )
        for has_cells, group in groupby(rows, lambda row: bool(row[1])):
            tokens = []
            for line_number, cells in group if has_cells else ():
                if len(cells) < -tag_index or not _TAG.fullmatch(cells[tag_index]):
                    raise UserError(
                        f"{file.path}, line {line_number}: expected a token and a tag such as O, "
                        f"B-POS or B-ASP, found {' '.join(cells)[:80]!r}. Fix the line."
                    )
                if len(cells) > -tag_index:  # otherwise the token is whitespace
                    tokens.append(
                        _Token(cells[0], cells[tag_index], cells[-1] if tag_index < -1 else "")
                    )
            if tokens:
                yield tokens


def _infer_codes(file: CorpusFile) -> Mapping[str, Polarity]:
    """Infer the meaning of numeric polarities. The label of the `O` tokens is padding."""
    pairs = {
        (token.tag == "O", token.label) for token in chain.from_iterable(_iter_sentences(file))
    }
    codes = (
        {label for _, label in pairs}
        - {label for is_outside, label in pairs if is_outside}
        - _PADDINGS
    )
    if "-1" in codes and codes <= POLARITY_BY_SIGN.keys():
        return POLARITY_BY_SIGN
    if "2" in codes and codes <= POLARITY_BY_INDEX.keys() and (True, "0") not in pairs:
        return POLARITY_BY_INDEX
    if not codes:
        return {}
    raise UserError(
        f"{file.path}: the polarities {', '.join(sorted(codes)[:10])} could have several meanings. "
        "Write them as Positive, Neutral and Negative."
    )


def _decode_terms(
    tokens: list[_Token], parse_label: Callable[[str], AnnotatedPolarity | None]
) -> tuple[str, list[_Term]]:
    """Decode any sequence of BIO, BIOES or OT tags. An `I` after `O` begins a term."""
    text, offsets = join_tokens([token.text for token in tokens])
    terms: list[_Term] = []
    open_kind = None
    for token, start in zip(tokens, offsets, strict=True):
        if token.tag == "O":
            open_kind = None
            continue
        position, kind, end = token.tag[0], token.tag[2:], start + len(token.text)
        if position in "IMELT" and open_kind in (
            kind,
            *([open_kind] if not kind and open_kind else ()),
        ):
            terms[-1] = terms[-1]._replace(end=end)
        else:
            terms.append(_Term(start, end, *_parse_kind(kind, parse_label(token.label))))
            open_kind = kind
        if position in "ESLU":
            open_kind = None
    return text, terms


def _parse_kind(
    kind: str, polarity: AnnotatedPolarity | None
) -> tuple[str | None, AnnotatedPolarity | None]:
    """Split a tag's suffix, such as `POS`, `ASP` or `FOOD-NEG`, into category and polarity."""
    match = re.fullmatch(r"(?:(.*)[-_#+])?(.*)", kind)
    if match and (tag_polarity := parse_polarity_word(match[2])):
        kind, polarity = match[1] or "", tag_polarity
    return None if kind.lower() in _UNNAMED_KINDS else kind, polarity


def _build_review(file: CorpusFile, text: str, terms: list[_Term]) -> Review:
    annotations = [
        Annotation(term.category, term.polarity, start=term.start, end=term.end)
        for term in terms
        if term.polarity
    ]
    unlabelled = {term[:2] for term in terms} - {term[:2] for term in terms if term.polarity}
    if unlabelled:
        file.notes["terms skipped (no polarity)"] += len(unlabelled)
    return file.build_review(text, annotations, spans_complete=not unlabelled)

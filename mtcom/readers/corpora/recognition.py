"""Detect a text file's corpus format from its first lines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mtcom.readers.corpora import multizol, semeval, targets, token_tags, tuples
from mtcom.readers.corpora.file import CorpusFile
from mtcom.records import Review


@dataclass(frozen=True)
class CorpusFormat:
    name: str
    matches_lines: Callable[[list[str]], bool]
    read_reviews: Callable[[CorpusFile], Iterator[Review]]


_CORPUS_FORMATS = (
    CorpusFormat("SemEval XML", semeval.is_semeval, semeval.read_semeval),
    CorpusFormat("$T$ samples", targets.is_target_lines, targets.read_target_lines),
    CorpusFormat("Twitter TSV", targets.is_target_tsv, targets.read_target_tsv),
    CorpusFormat("triplets", tuples.is_triplets, tuples.read_tuples),
    CorpusFormat("quadruples", tuples.is_quadruples, tuples.read_tuples),
    CorpusFormat("ACOS", tuples.is_acos, tuples.read_acos),
    CorpusFormat("Multi-ZOL", multizol.is_multizol, multizol.read_multizol),
    CorpusFormat("token tags", token_tags.is_inline_tags, token_tags.read_inline_tags),
    CorpusFormat("token tags", token_tags.is_token_columns, token_tags.read_token_columns),
)


def detect_corpus_format(file: CorpusFile) -> CorpusFormat | None:
    """Return the first format that matches the first lines of `file`, or None."""
    lines = file.read_first_lines()
    matches = (
        candidate for candidate in _CORPUS_FORMATS if lines and candidate.matches_lines(lines)
    )
    return next(matches, None)

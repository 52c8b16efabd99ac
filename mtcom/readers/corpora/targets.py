"""SemEval and Twitter-2015/2017 samples: a sentence with the placeholder `$T$` for one term."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from mtcom.errors import UserError
from mtcom.readers.corpora.file import CorpusFile, partition_by_unique_key
from mtcom.readers.corpora.tokens import remove_token_spaces
from mtcom.readers.grouping import group_by_key
from mtcom.readers.labels.annotations import AnnotatedPolarity, Annotation
from mtcom.readers.labels.values import POLARITY_BY_INDEX, POLARITY_BY_SIGN, parse_polarity_word
from mtcom.records import GOLD_SOURCES, Polarity, Review, Source

_PLACEHOLDER = "$T$"
_MAX_TERM_LENGTH = 500
_PHOTO_PATTERN = r"\S+\.(?:jpe?g|png)"


class _Sample(NamedTuple):
    """`start` and `last` are the term's first and last index among the non-space characters."""

    text: str
    start: int
    last: int
    polarity: AnnotatedPolarity
    source: Source
    photo: str | None


def is_target_lines(lines: list[str]) -> bool:
    return (
        len(lines) > 2
        and _PLACEHOLDER in lines[0]
        and bool(_parse_polarity(lines[2], POLARITY_BY_SIGN))
    )


def is_target_tsv(lines: list[str]) -> bool:
    return any(re.match(rf"\d+\t\d\t{_PHOTO_PATTERN}\t.*\$T\$", line) for line in lines[:2])


def read_target_lines(file: CorpusFile) -> Iterator[Review]:
    """Read three lines per sample (sentence, term, label), or four with a photo file name."""
    _, fourth_line = next(islice(file.iter_lines(), 3, None), (0, ""))
    has_photos = re.fullmatch(_PHOTO_PATTERN, fourth_line) and _PLACEHOLDER not in fourth_line
    field_count = 4 if has_photos else 3
    samples = (
        _parse_sample(fields, field_count, POLARITY_BY_SIGN, source, location)
        for location, fields, source in file.iter_samples(field_count)
    )
    return _group_samples(file, samples)


def read_target_tsv(file: CorpusFile) -> Iterator[Review]:
    """Read index, label, photo, sentence and term by position: the published headers are wrong."""

    def iter_samples() -> Iterator[_Sample]:
        for index, (location, (line,), source) in enumerate(file.iter_samples(1)):
            if index or _PLACEHOLDER in line:
                cells = line.split("\t")
                yield _parse_sample(
                    [*cells[3:], *cells[1:3]], 4, POLARITY_BY_INDEX, source, location
                )

    return _group_samples(file, iter_samples())


def _parse_polarity(label: str, codes: Mapping[str, Polarity]) -> AnnotatedPolarity | None:
    return codes.get(label) or parse_polarity_word(label)


def _parse_sample(
    fields: list[str],
    field_count: int,
    codes: Mapping[str, Polarity],
    source: Source,
    location: str,
) -> _Sample:
    has_term = len(fields) == field_count and 0 < len(fields[1].strip()) <= _MAX_TERM_LENGTH
    if (
        not has_term
        or _PLACEHOLDER not in fields[0]
        or not (polarity := _parse_polarity(fields[2], codes))
    ):
        raise UserError(
            f"{location}: expected a sentence with {_PLACEHOLDER}, its term and a label "
            f"({', '.join(codes)}), found {[field[:40] for field in fields]}. Fix the sample."
        )
    sentence, term, _, *photos = (field.strip() for field in fields)
    start = len("".join(sentence.partition(_PLACEHOLDER)[0].split()))
    last = start + len("".join(term.split())) - 1
    text = sentence.replace(_PLACEHOLDER, term)
    return _Sample(text, start, last, polarity, source, next(iter(photos), None))


def _group_samples(file: CorpusFile, samples: Iterable[_Sample]) -> Iterator[Review]:
    """Yield one review per sentence. Whitespace varies among its samples, so it is ignored."""
    for group in group_by_key(
        (f"{''.join(sample.text.split())}\n{sample.photo}", sample) for sample in samples
    ):
        partitions = partition_by_unique_key(
            ((sample.start, sample.last), sample) for sample in group
        )
        for partition_index, partition in enumerate(partitions):
            if partition_index:
                file.notes["sentences duplicated because the corpus repeats their terms"] += 1
            text, *_, photo = next(iter(partition.values()))
            if not file.has_sources:  # `mtcom export` does not tokenise
                text = remove_token_spaces(text)
            offsets = [index for index, character in enumerate(text) if not character.isspace()]
            annotations = [
                Annotation(
                    None,
                    sample.polarity,
                    None,
                    sample.source,
                    start=offsets[start],
                    end=offsets[last] + 1,
                )
                for (start, last), sample in partition.items()
            ]
            yield Review(
                review_id=photo.rpartition(".")[0] if photo and not partition_index else None,
                text=text,
                photos=(photo,) if photo else (),
                spans=file.converter.build_spans(text, annotations),
                spans_complete=all(sample.source in GOLD_SOURCES for sample in partition.values()),
            )

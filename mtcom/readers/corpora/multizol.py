"""Multi-ZOL: four lines per sample (review, photo list, aspect and score)."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from mtcom.errors import UserError
from mtcom.readers.cells import parse_literal
from mtcom.readers.corpora.file import CorpusFile, partition_by_unique_key
from mtcom.readers.corpora.tokens import join_tokens, remove_token_spaces
from mtcom.readers.grouping import group_by_key
from mtcom.readers.labels.annotations import Annotation
from mtcom.readers.ratings import parse_bare_number
from mtcom.records import Review, get_star_polarity, round_to_stars

TAXONOMY_PATH = Path(__file__).with_name("multizol.toml")

_Sample = tuple[str, tuple[str, ...], Annotation]  # the text, the photos and the label


def is_multizol(lines: list[str]) -> bool:
    return len(lines) > 3 and bool(
        re.fullmatch(r"\[.*\]", lines[1]) and parse_bare_number(lines[3])
    )


def read_multizol(file: CorpusFile) -> Iterator[Review]:
    """Yield one review per distinct (text, photos) pair."""
    names = {remove_token_spaces(line) for _, line in islice(file.iter_lines(), 2, None, 4)}
    if not file.has_sources:
        file.aspects.adopt_taxonomy(TAXONOMY_PATH, names)
    for index, samples in enumerate(group_by_key(_iter_samples(file))):
        if not index:  # every sample has been validated by now
            file.aspects.require_aspects(
                names, str(file.path), f" Multi-ZOL's are in {TAXONOMY_PATH}."
            )
        text, photos, _ = samples[0]
        partitions = partition_by_unique_key((label.category, label) for *_, label in samples)
        if len(partitions) > 1:
            reason = "reviews duplicated because the corpus repeats their aspects"
            file.notes[reason] += len(partitions) - 1
        for partition in partitions:
            yield Review(
                text=text, photos=photos, labels=file.converter.build_labels(partition.values())
            )


def _iter_samples(file: CorpusFile) -> Iterator[tuple[str, _Sample]]:
    for location, fields, source in file.iter_samples(4):
        sentence, photo_list, aspect_name, score_text = (*fields, "", "", "")[:4]
        photos, score = parse_literal(photo_list), parse_bare_number(score_text)
        if not isinstance(photos, list) or score is None or not 1 <= score <= 10:
            raise UserError(
                f"{location}: expected a text, a list of photos, an aspect and a score from 1 to "
                f"10, found {[field[:30] for field in fields]}. Fix the sample."
            )
        stars = round_to_stars(score / 2)
        label = Annotation(
            remove_token_spaces(aspect_name), get_star_polarity(stars), stars, source
        )
        text, photo_names = join_tokens(sentence.split())[0], tuple(map(str, photos))
        yield f"{text}\n{photo_names}", (text, photo_names, label)

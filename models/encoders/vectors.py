"""Initial word vectors: random, or from a text file, spaCy pipeline or pretrained model."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.config.schema import WordSettings
from models.encoders.pretrained import load_pretrained_model, load_pretrained_tokenizer
from models.encoders.vector_files import SUFFIXES, VectorRow, read_vector_file
from models.encoders.words import is_word
from mtcom.errors import UserError

logger = logging.getLogger(__name__)

PRETRAINED_STD = 0.3  # pretrained vectors are rescaled, so one learning rate suits all

_PIPELINE_NAME = re.compile(r"[a-z]{2,3}_[a-z]+_[a-z]+_(sm|md|lg|trf)")


class WordVectors(NamedTuple):
    """The vocabulary's vectors, in ID order. Row 0 is for unknown words."""

    trained: Tensor  # (entries, width)
    spare: Tensor | None  # (spare entries, width): pretrained, for words absent from training data


def create_initial_vectors(
    settings: WordSettings, entries: Sequence[str]
) -> tuple[list[str], WordVectors]:
    """Return `entries` followed by the spare words, and their vectors. Missing ones are random."""
    if settings.vectors == "random":
        vectors = torch.randn(1 + len(entries), settings.vector_width) * settings.vector_scale
        return list(entries), WordVectors(vectors, None)
    known, spare = read_vectors(settings.vectors, set(entries), settings.spare_vectors)
    known_matrix = np.array(list(known.values()), np.float64)
    if not known_matrix.any():
        raise UserError(
            f"{settings.vectors} has no vector for any word of the dataset. Check its language."
        )
    logger.info("%s has vectors for %d of %d words.", settings.vectors, len(known), len(entries))
    scale = PRETRAINED_STD / float(np.sqrt(np.square(known_matrix).mean()))
    vectors = torch.randn(1 + len(entries), known_matrix.shape[1]) * PRETRAINED_STD
    rows = {entry: row for row, entry in enumerate(entries, 1)}
    vectors[[rows[word] for word in known]] = torch.from_numpy(known_matrix * scale).float()
    spare_matrix = (
        torch.from_numpy(np.stack(list(spare.values())) * scale).bfloat16() if spare else None
    )
    return [*entries, *spare], WordVectors(vectors, spare_matrix)


def read_vectors(
    source: str, requested_words: Collection[str], num_spare: int
) -> tuple[dict[str, NDArray[np.float32]], dict[str, NDArray[np.float32]]]:
    """Return the vectors of `requested_words`, and of the first `num_spare` other words.

    Sources are sorted by frequency, so the first of two words that differ only in case is used.
    """
    known: dict[str, NDArray[np.float32]] = {}
    spare: dict[str, NDArray[np.float32]] = {}
    for spelling, load_vector in _read_rows(source, requested_words):
        word = spelling.lower()
        if word in known or word in spare:
            continue
        if word in requested_words:
            known[word] = load_vector()
        elif len(spare) < num_spare and is_word(word):
            spare[word] = load_vector()
    return known, spare


def _read_rows(source: str, requested_words: Collection[str]) -> Iterator[VectorRow]:
    path = Path(source).expanduser()
    if path.is_file() or path.suffix.lower() in SUFFIXES:
        return read_vector_file(path)
    if _PIPELINE_NAME.fullmatch(source) or (path / "meta.json").is_file():
        return _read_pipeline_rows(source, path)
    return _read_model_rows(source, requested_words)


def _read_pipeline_rows(name: str, path: Path) -> Iterator[VectorRow]:
    """Only the vocabulary is loaded, so the pipeline's tokenizer need not be installed."""
    try:
        from spacy.util import get_package_path
        from spacy.vocab import Vocab

        root = path if path.is_dir() else get_package_path(name)
        # A package stores its pipeline in a directory named after the version.
        vocabulary = Vocab().from_disk(next(root.glob("*/vocab"), root / "vocab"))
    except (ImportError, OSError, ValueError, EOFError) as error:
        raise UserError(
            f"Cannot load the spaCy pipeline {name}: {error}\n"
            "Install it with `python -m spacy download NAME`, or give its directory."
        ) from error
    if not vocabulary.vectors.key2row:
        raise UserError(f"{name} has no table of word vectors. Choose an md or lg pipeline.")
    table = np.asarray(vocabulary.vectors.data)
    for key, row in vocabulary.vectors.key2row.items():
        yield vocabulary.strings[key], partial(_average_rows, table, [row])


def _read_model_rows(name: str, requested_words: Collection[str]) -> Iterator[VectorRow]:
    """A word's vector is the mean of its subwords' input embeddings."""
    tokenizer = load_pretrained_tokenizer(name)
    table = (
        load_pretrained_model(name).get_input_embeddings().get_parameter("weight").detach().numpy()
    )
    table = table - table.mean(0)
    decoded_tokens = tokenizer.batch_decode([[token_id] for token_id in range(len(tokenizer))])
    words = [*sorted(requested_words), *(token.strip().lower() for token in decoded_tokens)]
    encoded = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
    for word, token_ids in zip(words, encoded, strict=True):
        if token_ids and tokenizer.unk_token_id not in token_ids:
            yield word, partial(_average_rows, table, token_ids)


def _average_rows(table: NDArray[np.float32], rows: list[int]) -> NDArray[np.float32]:
    mean: NDArray[np.float32] = table[rows].mean(0)
    return mean

"""Reading GloVe, word2vec and fastText text files: one word and its vector per line."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mtcom.errors import UserError

SUFFIXES = (".txt", ".vec", ".word", ".tsv", ".csv", ".bin", ".gz", ".bz2", ".zip")
MAX_BYTES, MAX_LINE_LENGTH, MAX_VECTOR_WIDTH, MAX_VALUE = 32 * 2**30, 200_000, 4096, 1e4
VectorRow = tuple[str, Callable[[], NDArray[np.float32]]]
"""A word, and a function that loads its vector lazily: most vectors are never used."""

_HEADER = re.compile(r"(\d{1,12})\s+(\d{1,12})")
_WORD = re.compile(r"[^ \t]+")  # other whitespace characters are words in some files


def read_vector_file(path: Path) -> Iterator[VectorRow]:
    """Yield each word. The first and last rows are always validated; other rows when loaded."""
    declared_count = width = row_count = 0
    load_last = None
    for line_number, line in _read_lines(path):
        if not width and (header := _HEADER.fullmatch(line)):
            declared_count, width = map(int, header.groups())
            continue
        word = _WORD.findall(line[:1000])[0]
        fields = line[len(word) :]
        width = width or len(fields.split())
        load_last = partial(_parse_vector, path, line_number, fields, width)
        row_count += 1
        if row_count == 1:
            load_last()
        if not _is_multiword_entry(fields, width):
            yield word, load_last
    if load_last is None:
        raise _create_format_error(path, "the file has no vectors")
    load_last()
    if row_count < declared_count:
        raise _create_format_error(
            path, f"the header declares {declared_count:,} words, found {row_count:,}"
        )


def _read_lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise _create_format_error(
                path, f"the file exceeds the limit of {MAX_BYTES // 2**30} GiB"
            )
        with path.open(encoding="utf-8-sig") as file:
            for line_number, line in enumerate(
                iter(partial(file.readline, MAX_LINE_LENGTH), ""), 1
            ):
                if len(line) == MAX_LINE_LENGTH:
                    raise _create_format_error(
                        path,
                        f"line {line_number} reaches the limit of {MAX_LINE_LENGTH:,} characters",
                    )
                if stripped := line.strip(" \t\n"):
                    yield line_number, stripped
    except OSError as error:
        raise UserError(f"Cannot read the word vectors {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise _create_format_error(
            path, "the file is binary, compressed or in another encoding"
        ) from error


def _is_multiword_entry(fields: str, width: int) -> bool:
    """Detect the GloVe entries that contain spaces, such as `. . .`. No token can match them."""
    next_fields = fields[:100].split(maxsplit=1)
    return bool(next_fields) and not next_fields[0][-1].isdigit() and len(fields.split()) > width


def _parse_vector(path: Path, line_number: int, fields: str, width: int) -> NDArray[np.float32]:
    values = fields.split()
    if not 0 < width <= MAX_VECTOR_WIDTH:
        raise _create_format_error(
            path, f"the vector width is {width:,}, expected 1 to {MAX_VECTOR_WIDTH:,}"
        )
    if len(values) != width and not _is_multiword_entry(fields, width):
        raise _create_format_error(
            path, f"line {line_number} has {len(values):,} values, expected {width:,}"
        )
    try:
        vector = np.array(values[-width:], np.float64)
    except ValueError as error:
        raise _create_format_error(path, f"line {line_number}: {str(error)[:80]}") from error
    if not (abs(vector) <= MAX_VALUE).all():
        raise _create_format_error(
            path, f"line {line_number} has a value that is NaN or beyond ±{MAX_VALUE:,.0f}"
        )
    return vector.astype(np.float32)


def _create_format_error(path: Path, cause: str) -> UserError:
    return UserError(
        f"Cannot read {path} as word vectors: {cause}. Give GloVe or word2vec text, uncompressed "
        "and in UTF-8, with a word and its space-separated values on each line."
    )

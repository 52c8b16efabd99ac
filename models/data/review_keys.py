"""The keys by which a run records its training reviews: 8 bytes a review, and no text."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save
from xxhash import xxh3_64_intdigest

from mtcom.atomic import atomic_write
from mtcom.privacy import mask_contacts

REVIEW_KEYS = "training_reviews.safetensors"
MIN_UNIQUE_CHARACTERS = 20  # different reviewers often write the same shorter text

ReviewKeys = NDArray[np.int64]


def compute_review_keys(review_ids: Iterable[str], texts: Iterable[str]) -> ReviewKeys:
    """Hash each review's letters and digits, and also its id if the text is short.

    A long review therefore has the same key in any workspace, whatever its whitespace and quotes.
    """
    hashes = []
    for review_id, text in zip(review_ids, texts, strict=True):
        plain_text = unicodedata.normalize("NFKC", text.replace("\\n", "")).casefold()
        content = "".join(filter(str.isalnum, mask_contacts(plain_text)))
        if len(content) < MIN_UNIQUE_CHARACTERS:
            content = f"{review_id} {content}"
        hashes.append(xxh3_64_intdigest(content.encode()))
    return np.array(hashes, np.uint64).view(np.int64)


def write_review_keys(run_directory: Path, keys: ReviewKeys) -> None:
    with atomic_write(run_directory / REVIEW_KEYS) as temporary_path:
        temporary_path.write_bytes(save({"keys": np.unique(keys)}))


def read_review_keys(run_directory: Path) -> ReviewKeys | None:
    """Return the sorted keys, or None for a run of format 1, which recorded none."""
    path = run_directory / REVIEW_KEYS
    return load_file(path)["keys"].astype(np.int64).ravel() if path.is_file() else None

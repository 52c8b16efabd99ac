"""Vectorised MinHash signatures over character trigrams.

Only letters and digits are hashed, after case and width folding, so texts that differ in
punctuation, spacing or emoji have the same signature. The fraction of equal bytes in two signatures
estimates the Jaccard similarity of the texts' trigram sets.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mtcom.build.hashing import IntArray, rehash_keys

SIGNATURE_BYTES = 64
Signatures = NDArray[np.uint8]

_MAX_TRIGRAMS = 2048  # longer texts are truncated, because 16-bit hashes would saturate
_BLOCK_SIZE = 300_000  # hashes per block, so that repeated passes stay in the CPU cache
_FACTORS = (
    rehash_keys(np.arange(SIGNATURE_BYTES // 2, dtype=np.uint64), "minhash").astype(np.uint16) | 1
)


def compute_signatures(code_points: NDArray[np.uint32], ends: IntArray) -> Signatures:
    """Return signatures (len(ends), SIGNATURE_BYTES) for the texts in `code_points`.

    Each text is followed by a separator, whose index is in `ends`. A text with no trigram has an
    all-zero signature.
    """
    folded = _build_folding_table().take(code_points, mode="clip")
    folded[ends] = 1
    letters = folded.compress(folded != 0)
    stops = np.flatnonzero(letters == 1)
    starts = np.concatenate([[0], stops[:-1] + 1])
    trigram_counts = np.minimum(stops - starts - 2, _MAX_TRIGRAMS)
    hashes = np.pad(_hash_trigrams(letters), (0, _MAX_TRIGRAMS))

    result = np.zeros((len(ends), SIGNATURE_BYTES), np.uint8)
    order = np.argsort(trigram_counts)
    sorted_counts = trigram_counts[order]
    begin = int(np.searchsorted(sorted_counts, 1))
    while begin < len(order):  # batch texts of similar length, padded with their first hash
        count_limit = int(sorted_counts[begin] * 1.3) + 4
        end = min(
            int(np.searchsorted(sorted_counts, count_limit)), begin + _BLOCK_SIZE // count_limit
        )
        rows = order[begin:end]
        min_count, max_count = sorted_counts[begin], sorted_counts[end - 1]
        matrix = np.ascontiguousarray(sliding_window_view(hashes, max_count)[starts[rows]].T)
        np.copyto(
            matrix[min_count:],
            matrix[0],
            where=np.arange(min_count, max_count)[:, None] >= trigram_counts[rows],
        )
        result[rows] = _compute_extrema(matrix).T
        begin = end
    return result


def _hash_trigrams(letters: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """Hash each trigram to an odd value; an odd factor permutes those with no fixed zero."""
    hashes = letters[:-2].astype(np.uint32)
    for next_letters in (letters[1:-1], letters[2:]):
        hashes *= np.uint32(0x9E3779B1)
        hashes += next_letters
    hashes ^= hashes >> np.uint32(15)
    hashes *= np.uint32(0x85EBCA6B)
    hashes >>= np.uint32(16)
    return hashes.astype(np.uint16) | np.uint16(1)


def _compute_extrema(hashes: NDArray[np.uint16]) -> Signatures:
    """Reduce `hashes` (n_trigrams, n_texts) to signatures (SIGNATURE_BYTES, n_texts).

    Each permutation contributes its minimum and its maximum, which are equally good estimators.
    """
    extrema = np.empty((2, len(_FACTORS), hashes.shape[1]), np.uint16)
    step = _BLOCK_SIZE // hashes.size
    for start in range(0, len(_FACTORS), step):
        permuted = hashes * _FACTORS[start : start + step, None, None]
        permuted.min(axis=1, out=extrema[0, start : start + step])
        permuted.max(axis=1, out=extrema[1, start : start + step])
    return (extrema >> 1).astype(np.uint8).reshape(SIGNATURE_BYTES, -1)


@cache
def _build_folding_table() -> NDArray[np.uint16]:
    """Map each code point to its lower-case, half-width form, or to 0 if not alphanumeric."""
    table = np.arange(0x10000, dtype=np.uint32)
    table[0xFF01:0xFF5F] -= 0xFEE0
    table[(table >= ord("A")) & (table <= ord("Z"))] += 32
    return np.where(np.strings.isalnum(table.view("U1")), table, 0).astype(np.uint16)

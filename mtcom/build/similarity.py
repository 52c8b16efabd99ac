"""Find pairs of near-identical texts and photos without comparing every pair."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from mtcom.build.hashing import IntArray, Keys, mark_run_starts
from mtcom.build.minhash import Signatures
from mtcom.records import MAX_DUPLICATE_PHOTO_DISTANCE

MIN_TEXT_AGREEMENT = 36  # equal signature bytes of 64: about 55% of trigrams in common
# A larger bucket indicates a common phrase or image pattern, so only neighbours are compared.
_MAX_NEIGHBOURS = 8
_PAIR_BATCH_SIZE = 1 << 16


def find_similar_texts(signatures: Signatures, rows: IntArray) -> tuple[IntArray, IntArray]:
    """Return pairs (2, n) of indices into `rows` with near-identical texts, and agreement (n,).

    Candidate pairs are equal in at least one of the signature's sixteen four-byte bands.
    """

    def find_band_pairs(band: NDArray[np.uint32]) -> IntArray:
        parts: list[IntArray] = [np.zeros(0, np.int64)]
        for left, right in _iter_equal_key_pairs(band[rows]):
            is_similar = (
                _count_equal_bytes(signatures, rows[left], rows[right]) >= MIN_TEXT_AGREEMENT
            )
            parts.append(left[is_similar] << 32 | right[is_similar])
        return np.concatenate(parts)

    packed_pairs = np.zeros(0, np.int64)
    with ThreadPoolExecutor(2) as pool:
        for band_pairs in pool.map(find_band_pairs, signatures.view(np.uint32).T):
            packed_pairs = np.sort(np.concatenate([packed_pairs, band_pairs]))
            packed_pairs = packed_pairs[mark_run_starts(packed_pairs)]
    pairs = np.stack([packed_pairs >> 32, packed_pairs & 0xFFFFFFFF])
    blocks = np.array_split(rows[pairs], len(packed_pairs) // _PAIR_BATCH_SIZE + 1, axis=1)
    return pairs, np.concatenate([_count_equal_bytes(signatures, *block) for block in blocks])


def find_similar_photos(fingerprints: Keys) -> IntArray:
    """Return index pairs (2, n) of `fingerprints` within `MAX_DUPLICATE_PHOTO_DISTANCE` bits.

    If divided into `MAX_DUPLICATE_PHOTO_DISTANCE + 2` blocks, such fingerprints are equal in at
    least two blocks.
    """
    block_count = MAX_DUPLICATE_PHOTO_DISTANCE + 2
    blocks = [
        sum(1 << bit for bit in range(first_bit, 64, block_count))
        for first_bit in range(block_count)
    ]
    pair_batches = [np.zeros((2, 0), np.int64)]
    for first_mask, second_mask in combinations(blocks, 2):
        hashed = (fingerprints & np.uint64(first_mask | second_mask)) % np.uint64(0xFFFFFFFB)
        for left, right in _iter_equal_key_pairs(hashed.astype(np.uint32)):
            is_similar = (
                np.bitwise_count(fingerprints[left] ^ fingerprints[right])
                <= MAX_DUPLICATE_PHOTO_DISTANCE
            )
            pair_batches.append(np.stack([left[is_similar], right[is_similar]]))
    return np.concatenate(pair_batches, axis=1)


def _count_equal_bytes(signatures: Signatures, left: IntArray, right: IntArray) -> IntArray:
    is_equal = signatures.take(left, axis=0) == signatures.take(right, axis=0)
    agreement: IntArray = np.bitwise_count(is_equal.view(np.uint64)).sum(axis=1, dtype=np.int8)
    return agreement


def _iter_equal_key_pairs(keys: NDArray[np.uint32]) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield batches of (left, right) indices with equal `keys`, where left < right."""
    packed = keys.astype(np.int64) << 32  # the index in the low 32 bits avoids an argsort
    packed |= np.arange(len(keys))
    packed.sort()
    sorted_keys = (packed >> 32).astype(np.int32)
    packed &= 0xFFFFFFFF
    positions = np.flatnonzero(sorted_keys[1:] == sorted_keys[:-1])
    for offset in range(1, _MAX_NEIGHBOURS + 1):
        positions = positions[positions + offset < len(keys)]
        positions = positions[sorted_keys[positions] == sorted_keys[positions + offset]]
        for start in range(0, len(positions), _PAIR_BATCH_SIZE):
            block = positions[start : start + _PAIR_BATCH_SIZE]
            yield packed[block], packed[block + offset]

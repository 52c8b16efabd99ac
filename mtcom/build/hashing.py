"""64-bit hash keys, the source of all randomness in a build.

A decision that depends only on a review's key is independent of insertion order and of the other
reviews in the store.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]
IntArray = NDArray[np.signedinteger[Any]]


def hash_bytes(values: Iterable[bytes]) -> Keys:
    return np.fromiter(map(xxh3_64_intdigest, values), np.uint64)


def hash_strings(values: Iterable[str]) -> Keys:
    return hash_bytes(map(str.encode, values))


def rehash_keys(keys: Keys, salt: str) -> Keys:
    """Mix `keys` with `salt`; the result is uncorrelated with `keys` and with other salts."""
    mixed: Keys = keys ^ np.uint64(xxh3_64_intdigest(salt.encode()))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def mark_run_starts(sorted_values: NDArray[Any]) -> Mask:
    """Return a mask that is true at the first element of each run of equal `sorted_values`."""
    starts = np.ones(len(sorted_values), bool)
    starts[1:] = sorted_values[1:] != sorted_values[:-1]
    return starts

"""Length-bucketed batches of review indices."""

import numpy as np
from numpy.typing import NDArray

# Batches sorted together: enough to minimise padding, few enough to vary between epochs.
BATCHES_PER_POOL = 50


def make_sorted_batches(
    lengths: NDArray[np.int64], batch_size: int, max_tokens: int
) -> list[list[int]]:
    """Group the indices of `lengths` into batches, in ascending order of length.

    A batch has at most `batch_size` reviews and `max_tokens` tokens including padding. A review
    longer than `max_tokens` forms a batch of one.
    """
    batches: list[list[int]] = []
    for index in np.argsort(lengths, kind="stable").tolist():
        row_count = len(batches[-1]) + 1 if batches else batch_size + 1
        if row_count > batch_size or row_count * lengths[index] > max_tokens:
            batches.append([])
        batches[-1].append(index)
    return batches


def make_shuffled_batches(
    lengths: NDArray[np.int64], batch_size: int, max_tokens: int, rng: np.random.Generator
) -> list[list[int]]:
    """Apply `sorted_batches` to random pools of reviews, and shuffle the resulting batches."""
    order = rng.permutation(len(lengths))
    pool_size = BATCHES_PER_POOL * batch_size
    pools = (order[start : start + pool_size] for start in range(0, len(order), pool_size))
    batches = [
        pool[batch].tolist()
        for pool in pools
        for batch in make_sorted_batches(lengths[pool], batch_size, max_tokens)
    ]
    return [batches[index] for index in rng.permutation(len(batches))]

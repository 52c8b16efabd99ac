"""Assign a split to each review in the store."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mtcom.build.groups import find_groups
from mtcom.build.hashing import IntArray, Keys, Mask, rehash_keys
from mtcom.build.review_index import NO_SHOP_KEY, NO_SPLIT, ReviewIndex
from mtcom.dataset import Recipe
from mtcom.errors import UserError
from mtcom.records import SPLITS

TRAIN, VALIDATION, TEST = range(3)  # indices into SPLITS
MAX_HELD_OUT_GROUP = 100  # reviews; a larger group would bias metrics, so it goes to train
_KEY_RANGE_TENTH = np.uint64(2**64 // 10)


@dataclass(frozen=True)
class SplitAssignment:
    """The group key and split of each review. Arrays have shape (n_reviews,)."""

    groups: Keys
    splits: IntArray
    split_conflicts: Mask  # the review's shop and one of its duplicates are in different splits
    overlap: dict[str, int]


def assign_splits(review_index: ReviewIndex, recipe: Recipe) -> SplitAssignment:
    groups, keys = find_groups(review_index)
    group_splits = _map_keys_to_splits(rehash_keys(keys, f"split {recipe.seed}"))
    group_splits[np.bincount(groups) > MAX_HELD_OUT_GROUP] = TRAIN

    fixed_splits = review_index.reviews["split"].copy()
    published = fixed_splits != NO_SPLIT
    if not (fixed_splits == VALIDATION).any():
        fixed_splits[(fixed_splits == TRAIN) & (group_splits[groups] == VALIDATION)] = VALIDATION
    if recipe.split_by == "shop":
        has_shop = (
            ~published
            & review_index.reviews["has_text"]
            & (review_index.reviews["shop"] != NO_SHOP_KEY)
        )
        fixed_splits[has_shop] = _assign_shop_splits(
            review_index.reviews["shop"][has_shop], recipe.seed
        )

    # A group takes the split of its fixed members. Published rows take precedence, then test.
    for fixed_members in (~published & (fixed_splits != NO_SPLIT), published):
        for split in (TRAIN, VALIDATION, TEST):
            group_splits[groups[fixed_members & (fixed_splits == split)]] = split
    splits = np.where(fixed_splits == NO_SPLIT, group_splits[groups], fixed_splits)
    split_conflicts = ~published & (splits != group_splits[groups])
    return SplitAssignment(
        keys[groups],
        splits,
        split_conflicts,
        _count_overlap(groups[published], fixed_splits[published]),
    )


def _map_keys_to_splits(keys: Keys) -> IntArray:
    splits = np.full(len(keys), TRAIN, np.int8)
    splits[keys < _KEY_RANGE_TENTH] = TEST
    splits[keys > ~_KEY_RANGE_TENTH] = VALIDATION
    return splits


def _assign_shop_splits(shops: Keys, seed: int) -> IntArray:
    """Return the split index for each of the `shops` keys.

    With few shops, hashing alone could leave a split empty, so each split is guaranteed the shop
    whose key is nearest to its key range.
    """
    shop_keys, inverse = np.unique(rehash_keys(shops, f"shop {seed}"), return_inverse=True)
    if len(shop_keys) < len(SPLITS):
        raise UserError(
            f"--split-by shop requires at least 3 shops, found {len(shop_keys)}. Import the "
            "files with --column shop=NAME, or build with --split-by review."
        )
    splits = _map_keys_to_splits(shop_keys)
    splits[[0, -1]] = TEST, VALIDATION
    if not (splits == TRAIN).any():
        splits[len(splits) // 2] = TRAIN
    return splits[inverse]


def _count_overlap(groups: IntArray, splits: IntArray) -> dict[str, int]:
    """For each pair of splits, count the later split's rows with a duplicate in the earlier."""
    counts = {
        f"{SPLITS[later]}/{SPLITS[earlier]}": int(
            np.isin(groups[splits == later], groups[splits == earlier]).sum()
        )
        for earlier, later in combinations(range(len(SPLITS)), 2)
    }
    return {pair: count for pair, count in counts.items() if count}

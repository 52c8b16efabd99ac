"""Select the reviews for a recipe, and count the excluded reviews by reason."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from mtcom.build.hashing import IntArray, Mask, mark_run_starts, rehash_keys
from mtcom.build.review_index import NO_SPLIT, ReviewIndex, build_review_index
from mtcom.dataset import ExclusionReason, Recipe
from mtcom.store.connection import Store
from mtcom.taxonomy import load_workspace_taxonomy


@dataclass(frozen=True)
class Selection:
    selected: Mask
    excluded_counts: dict[ExclusionReason, int]  # by the first reason that applies
    before_balance: Mask


def select_reviews(
    review_index: ReviewIndex, recipe: Recipe, split_conflicts: Mask | None = None
) -> Selection:
    reviews = review_index.reviews
    published = reviews["split"] != NO_SPLIT
    candidates = ~published
    excluded_counts: dict[ExclusionReason, int] = {}

    def exclude_rows(reason: ExclusionReason, rows: Mask) -> None:
        excluded_counts[reason] = int((candidates & rows).sum())
        candidates[rows] = False

    exclude_rows("no_text", ~reviews["has_text"])
    photo_counts = np.bincount(review_index.photo_review_indices, minlength=len(review_index))
    is_exempt = reviews["has_consensus"] & recipe.keep_annotated
    exclude_rows("too_few_photos", (photo_counts < recipe.min_photos) & ~is_exempt)
    if recipe.labels == "paper":
        exclude_rows("no_mapped_tag", ~reviews["has_mapped_tag"] & ~reviews["has_consensus"])
        exclude_rows("no_rating", (reviews["stars"] == 0) & ~reviews["has_consensus"])
    if recipe.split_by == "shop" and split_conflicts is not None:
        exclude_rows("duplicate_in_other_split", split_conflicts)
    exclude_rows("duplicate", _mark_duplicates(review_index, np.flatnonzero(candidates)))
    before_balance = candidates | published
    if recipe.balance is not None:
        exclude_rows(
            "balance", _mark_surplus(review_index, candidates, recipe.balance, recipe.seed)
        )
    return Selection(candidates | published, excluded_counts, before_balance)


def select_photo_candidates(
    store: Store, recipe: Recipe, *, abandoned_keys: Set[str] = frozenset()
) -> list[int]:
    """Return the row ids that `recipe` would select if all pending photo downloads succeeded.

    Photos whose keys are in `abandoned_keys` count as unavailable.
    """
    with store.snapshot():
        review_index = build_review_index(
            store,
            load_workspace_taxonomy(store.workspace),
            recipe,
            abandoned_keys=abandoned_keys,
            with_signatures=False,
        )
    row_ids: list[int] = review_index.reviews["row_id"][
        select_reviews(review_index, recipe).selected
    ].tolist()
    return row_ids


def select_label_candidates(store: Store, balance: int | None, *, seed: int = 0) -> list[int]:
    """Return the row ids that a build with `balance` selects, by default or with `min_photos=0`.

    Rows of a published split are omitted, because they take no model label.
    """
    recipes = [
        Recipe.from_options(balance=balance, seed=seed, min_photos=min_photos)
        for min_photos in (None, 0)
    ]
    with store.snapshot():
        review_index = build_review_index(
            store, load_workspace_taxonomy(store.workspace), recipes[0], with_signatures=False
        )
    default, unfiltered = (select_reviews(review_index, recipe).selected for recipe in recipes)
    reviews = review_index.reviews
    selected = (default | unfiltered) & (reviews["split"] == NO_SPLIT)
    row_ids: list[int] = reviews["row_id"][selected].tolist()
    return row_ids


def _mark_duplicates(review_index: ReviewIndex, rows: IntArray) -> Mask:
    """Mark the duplicates among `rows`: those with the same text, stars and photos as another.

    In each set of copies, the row with the most label evidence is left unmarked.
    """
    reviews = review_index.reviews
    content_keys = rehash_keys(reviews["text"] + reviews["stars"].astype(np.uint64), "content")
    np.add.at(content_keys, review_index.photo_review_indices, review_index.photo_content_keys)

    rows = rows[np.argsort(content_keys[rows])]
    is_first = mark_run_starts(content_keys[rows])
    # Only duplicated rows need the slow lexsort.
    rows = rows[~(is_first & np.roll(is_first, -1))]
    copies = reviews[rows]
    preference = (copies["id"], ~copies["has_mapped_tag"], ~copies["has_consensus"])
    rows = rows[np.lexsort((*preference, content_keys[rows]))]
    is_duplicate = np.zeros(len(review_index), bool)
    is_duplicate[rows] = ~mark_run_starts(content_keys[rows])
    return is_duplicate


def _mark_surplus(review_index: ReviewIndex, candidates: Mask, limit: int, seed: int) -> Mask:
    """Mark the `candidates` beyond the first `limit` of each star.

    Reviews with human labels rank first; the remaining order is a hash of `seed` and the review id.
    """
    reviews = review_index.reviews
    ranks = rehash_keys(reviews["id"], f"balance {seed}") >> np.uint64(1)
    ranks[~reviews["has_consensus"]] |= np.uint64(1 << 63)
    is_surplus = np.zeros(len(review_index), bool)
    for stars in range(6):
        rows = np.flatnonzero(candidates & (reviews["stars"] == stars))
        if len(rows) > limit:
            is_surplus[rows[np.argpartition(ranks[rows], limit)[limit:]]] = True
    return is_surplus

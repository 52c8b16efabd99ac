"""Group reviews linked by an identical text, a near-identical text or a common photo.

Groups are computed over the entire store, before filtering, so that a review has the same split
under every recipe with the same seed.
"""

import numpy as np

from mtcom.build.hashing import IntArray, Keys, Mask, mark_run_starts
from mtcom.build.minhash import SIGNATURE_BYTES
from mtcom.build.review_index import ReviewIndex
from mtcom.build.similarity import find_similar_photos, find_similar_texts

MIN_LINK_TEXT_LENGTH = 10  # characters
STOCK_REVIEW_THRESHOLD = 20  # a photo or text in more reviews than this is stock content
# A chain of distinct texts is cut if it exceeds both limits.
MAX_TEXT_CHAIN, MAX_CHAIN_FRACTION = 50, 0.05
MAX_GROUP_FRACTION = 0.25  # of the store; in a larger group, stock texts create no edges


def find_groups(review_index: ReviewIndex) -> tuple[IntArray, Keys]:
    """Return each review's group id (its first member's index), and the group keys by group id.

    A group's key is the minimum of its members' keys. A member's key is its text key if the text
    can link reviews, so that adding another copy of a text changes no assignment.
    """
    reviews = review_index.reviews
    photo_edges = _find_photo_edges(review_index)
    is_linkable = reviews["has_text"] & (reviews["length"] >= MIN_LINK_TEXT_LENGTH)
    text_edges, is_stock = _find_text_edges(review_index, is_linkable)
    groups = _find_components(len(review_index), np.hstack([photo_edges, text_edges]))

    in_oversized_group = is_stock & (
        np.bincount(groups)[groups] > MAX_GROUP_FRACTION * len(review_index)
    )
    if in_oversized_group.any():
        is_linkable &= ~in_oversized_group
        text_edges = text_edges[:, ~in_oversized_group[text_edges].any(axis=0)]
        groups = _find_components(len(review_index), np.hstack([photo_edges, text_edges]))

    keys = np.full(groups.max() + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(keys, groups, np.where(is_linkable, reviews["text"], reviews["id"]))
    return groups, keys


def _find_text_edges(review_index: ReviewIndex, is_linkable: Mask) -> tuple[IntArray, Mask]:
    """Return edges (2, n) between reviews with matching texts, and a mask of stock texts."""
    rows = np.flatnonzero(is_linkable).astype(np.int32)
    rows = rows[np.argsort(review_index.reviews["text"][rows])]
    is_first = mark_run_starts(review_index.reviews["text"][rows])
    copy_counts = np.diff(np.flatnonzero(is_first), append=len(rows))
    is_stock = np.zeros(len(review_index), bool)
    is_stock[rows] = np.repeat(copy_counts > STOCK_REVIEW_THRESHOLD, copy_counts)

    unique = rows[is_first]
    unique = unique[np.any(review_index.signatures.view(np.uint64), axis=1)[unique]]
    similar_pairs = _cut_long_chains(
        len(unique), *find_similar_texts(review_index.signatures, unique)
    )
    return np.hstack([_link_runs(rows, is_first), unique[similar_pairs]]), is_stock


def _cut_long_chains(node_count: int, pairs: IntArray, agreement: IntArray) -> IntArray:
    """Filter `pairs` (2, n) by a rising `agreement` threshold within oversized components.

    A long chain of similar texts indicates a common template, so only its closest pairs remain.
    """
    max_chain_size = max(MAX_TEXT_CHAIN, MAX_CHAIN_FRACTION * node_count)
    for threshold in (44, 52, 58, SIGNATURE_BYTES, SIGNATURE_BYTES + 1):
        chains = _find_components(node_count, pairs)
        too_long = np.bincount(chains)[chains[pairs[0]]] > max_chain_size
        if not too_long.any():
            break
        retained = ~too_long | (agreement >= threshold)
        pairs, agreement = pairs[:, retained], agreement[retained]
    return pairs


def _find_photo_edges(review_index: ReviewIndex) -> IntArray:
    """Return edges (2, n) between reviews that have a non-stock photo in common."""
    has_fingerprint = review_index.photo_fingerprints != 0
    keys = np.where(
        has_fingerprint, review_index.photo_fingerprints, review_index.photo_content_keys
    )
    unique, inverse = np.unique(keys, return_inverse=True)
    fingerprinted = np.flatnonzero(np.bincount(inverse, has_fingerprint))
    photo_clusters = _find_components(
        len(unique), fingerprinted[find_similar_photos(unique[fingerprinted])]
    )

    references = np.sort(
        photo_clusters[inverse].astype(np.int64) << 32 | review_index.photo_review_indices
    )
    references = references[mark_run_starts(references)]
    references = references[
        np.bincount(references >> 32)[references >> 32] <= STOCK_REVIEW_THRESHOLD
    ]
    return _link_runs(references.astype(np.int32), mark_run_starts(references >> 32))


def _link_runs(rows: IntArray, is_first: Mask) -> IntArray:
    """Return edges (2, n) from each of `rows` to its predecessor in the same run."""
    successors = np.flatnonzero(~is_first)
    return np.stack([rows[successors - 1], rows[successors]])


def _find_components(node_count: int, pairs: IntArray) -> IntArray:
    """Return the minimum node of each node's connected component, given edges `pairs` (2, n).

    Uses a few rounds of root hooking and pointer jumping.
    """
    roots = np.arange(node_count, dtype=np.int32)
    linked_nodes = np.flatnonzero(np.bincount(pairs.ravel()))
    while (pairs := roots[pairs][:, roots[pairs[0]] != roots[pairs[1]]]).size:
        np.minimum.at(roots, pairs.max(axis=0), pairs.min(axis=0))
        while ((parents := roots[linked_nodes]) != roots[parents]).any():
            roots[linked_nodes] = roots[parents]
    return roots

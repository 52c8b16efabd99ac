"""Scan the store once into an in-memory index of per-review keys and flags, without texts."""

from collections import deque
from collections.abc import Callable, Iterator, Set
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from mtcom.build.hashing import IntArray, Keys, Mask, hash_bytes, hash_strings
from mtcom.build.minhash import SIGNATURE_BYTES, Signatures, compute_signatures
from mtcom.dataset import Recipe
from mtcom.labels.tags import resolve_tag
from mtcom.progress import show_progress
from mtcom.readers.placeholders import match_placeholders
from mtcom.records import SPLITS
from mtcom.store.connection import Store
from mtcom.taxonomy import Taxonomy

NO_SPLIT = -1
_CHUNK_SIZE = 16_384
_SEPARATOR = b"\0"  # never occurs in stored values

_REVIEW_DTYPE = np.dtype(
    [
        ("row_id", np.int32),  # `reviews.number` in the store
        ("id", np.uint64),
        ("text", np.uint64),
        ("shop", np.uint64),  # loaded only if split_by is "shop"
        ("length", np.int32),  # of the text, in characters
        ("stars", np.int8),  # 0 if unrated
        ("split", np.int8),  # index into SPLITS for a published row, else NO_SPLIT
        ("has_text", np.bool_),
        ("has_mapped_tag", np.bool_),
        ("has_consensus", np.bool_),
    ]
)
_PHOTO_DTYPE = np.dtype([("key", np.uint64), ("content", np.uint64), ("fingerprint", np.uint64)])
_SPLIT_CASES_SQL = " ".join(f"WHEN '{split}' THEN {index}" for index, split in enumerate(SPLITS))
_COLUMNS = {
    # Each column adds about 10% to the scan time, so the small integers are packed into one.
    "packed": f"""number * 100 + ifnull(CAST(rating + 0.5 AS INTEGER), 0) * 10
        + CASE split {_SPLIT_CASES_SQL} ELSE {NO_SPLIT} END - {NO_SPLIT}
        + 5 * ifnull(instr(labels, '"source":"human"') > 0, 0)""",
    "id": "review_id",
    "shop": "coalesce(shop_id, shop_name, '')",
    "tags": "ifnull(tags, '[]')",
    "text": "text",
    "photos": "ifnull(photos, '[]')",
}
NO_SHOP_KEY = hash_bytes([b""])[0]


@dataclass(frozen=True)
class ReviewIndex:
    """Per-review and per-photo arrays for selection, grouping and splitting.

    `reviews` (n_reviews,) and `signatures` (n_reviews, SIGNATURE_BYTES) have one row per review.
    The `photo_*` arrays (n_photos,) have one entry per usable photo. A missing fingerprint is 0.
    """

    reviews: NDArray[np.void]
    signatures: Signatures
    photo_review_indices: IntArray  # indices into `reviews`, ascending
    photo_content_keys: Keys
    photo_fingerprints: Keys

    def __len__(self) -> int:
        return len(self.reviews)


def build_review_index(
    store: Store,
    taxonomy: Taxonomy,
    recipe: Recipe,
    *,
    abandoned_keys: Set[str] | None = None,
    with_signatures: bool = True,
) -> ReviewIndex:
    """Index all reviews in `store`. The caller must have opened a snapshot.

    If `abandoned_keys` is given, the index is a forecast: a photo counts as usable unless its
    download failed or its key is in `abandoned_keys`. Only grouping needs `with_signatures`.
    """
    (review_count,) = store.connection.execute("SELECT count(*) FROM reviews").fetchone()
    reviews = np.zeros(review_count, _REVIEW_DTYPE)
    all_signatures = np.zeros((review_count if with_signatures else 0, SIGNATURE_BYTES), np.uint8)
    stored_photos = _read_stored_photos(store)
    unavailable_keys = (
        None if abandoned_keys is None else _read_unavailable_keys(store, abandoned_keys)
    )
    columns = dict(_COLUMNS)
    if unavailable_keys is None and not len(stored_photos):
        del columns["photos"]
    if recipe.split_by != "shop":
        del columns["shop"]

    @lru_cache(1 << 16)
    def has_mapped_tag(cell: bytes) -> bool:
        return any(map(is_mapped, orjson.loads(cell)))

    is_mapped: Callable[[str], bool] = lru_cache(None)(lambda tag: bool(resolve_tag(taxonomy, tag)))

    def index_chunk(start: int, chunk: dict[str, bytes]) -> tuple[IntArray, NDArray[np.void]]:
        texts = chunk["text"].split(_SEPARATOR)
        records = reviews[start : start + len(texts)]
        packed = np.fromstring(chunk["packed"].replace(_SEPARATOR, b" "), np.int64, sep=" ")
        records["row_id"], records["stars"] = packed // 100, packed // 10 % 10
        records["split"] = packed % 5 + NO_SPLIT
        records["has_consensus"] = packed % 10 >= 5  # imported from another dataset
        for name in chunk.keys() & {"id", "shop"}:
            records[name] = hash_bytes(chunk[name].split(_SEPARATOR))
        records["text"] = hash_bytes(texts)
        records["has_mapped_tag"] = list(map(has_mapped_tag, chunk["tags"].split(_SEPARATOR)))

        joined = (chunk["text"] + _SEPARATOR).decode()
        code_points = np.array([joined]).view(np.uint32)
        ends = np.flatnonzero(code_points == 0)
        records["length"] = np.diff(ends, prepend=-1) - 1
        records["has_text"] = _mark_non_blank(
            texts, code_points[ends - records["length"]], records["length"]
        ) & ~_mark_placeholders(chunk["text"])
        if with_signatures:
            all_signatures[start : start + len(texts)] = compute_signatures(code_points, ends)

        review_indices, photos = _get_usable_photos(
            chunk.get("photos", b""), stored_photos, unavailable_keys
        )
        return review_indices + start, photos

    parts: list[tuple[IntArray, NDArray[np.void]]] = [
        (np.zeros(0, np.int32), np.zeros(0, _PHOTO_DTYPE))
    ]
    with ThreadPoolExecutor(2) as pool, show_progress() as bars:
        task_id = bars.add_task("Reading reviews", total=review_count)
        pending: deque[Future[tuple[IntArray, NDArray[np.void]]]] = deque()
        for start, chunk in _iter_chunks(store, columns):
            pending.append(pool.submit(index_chunk, start, chunk))
            if len(pending) > 2:
                parts.append(pending.popleft().result())
            bars.update(task_id, completed=start)
        parts += [future.result() for future in pending]

    annotated_row_ids = [
        row_id for (row_id,) in store.connection.execute("SELECT review FROM verdicts")
    ]
    reviews["has_consensus"][np.searchsorted(reviews["row_id"], annotated_row_ids)] = True
    return ReviewIndex(
        reviews,
        all_signatures,
        np.concatenate([review_indices for review_indices, _ in parts]),
        np.concatenate([photos["content"] for _, photos in parts]),
        np.concatenate([photos["fingerprint"] for _, photos in parts]),
    )


def _iter_chunks(store: Store, columns: dict[str, str]) -> Iterator[tuple[int, dict[str, bytes]]]:
    """Yield each chunk's start index and its `columns`, with cells joined by `_SEPARATOR`.

    SQLite concatenates the cells without holding the GIL, and Python allocates no per-row object.
    """
    joined = ", ".join(
        f"CAST(group_concat({expression}, x'00') AS BLOB)" for expression in columns.values()
    )
    query = (
        f"SELECT count(*), {joined} FROM reviews WHERE number > ?1 AND number <= ?1 + {_CHUNK_SIZE}"
    )
    (max_row_id,) = store.connection.execute(
        "SELECT ifnull(max(number), 0) FROM reviews"
    ).fetchone()
    start = 0
    for previous_row_id in range(0, max_row_id, _CHUNK_SIZE):
        row_count, *cells = store.connection.execute(query, (previous_row_id,)).fetchone()
        if row_count:
            yield start, {name: cell or b"" for name, cell in zip(columns, cells, strict=True)}
            start += row_count


def _mark_non_blank(
    texts: list[bytes], first_code_points: NDArray[np.uint32], lengths: IntArray
) -> Mask:
    has_text = lengths > 0
    for index in np.flatnonzero(np.strings.isspace(first_code_points.view("U1"))):
        has_text[index] = not texts[index].decode().isspace()
    return has_text


def _mark_placeholders(cells: bytes) -> Mask:
    """Mark the texts in `cells` that are a platform's placeholder, without copying them."""
    separators = np.flatnonzero(np.frombuffer(cells, np.uint8) == 0)
    # The array's elements alternate between texts and separators.
    offsets = np.concatenate([[0], np.add.outer(separators, [0, 1]).ravel(), [len(cells)]])
    elements = pa.LargeStringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(cells)
    )
    return np.from_dlpack(match_placeholders(elements).cast(pa.uint8()))[::2] > 0


def _read_stored_photos(store: Store) -> NDArray[np.void]:
    """Return the stored photos as `_PHOTO_DTYPE` records, sorted by key."""
    cursor = store.connection.execute(
        "SELECT key, sha256, ifnull(fingerprint, 0) FROM photos WHERE status = 'stored'"
    )
    parts = [np.zeros(0, _PHOTO_DTYPE)]
    while chunk := cursor.fetchmany(_CHUNK_SIZE):
        keys, hashes, fingerprints = zip(*chunk, strict=True)
        records = np.zeros(len(chunk), _PHOTO_DTYPE)
        records["key"], records["content"] = hash_strings(keys), hash_strings(hashes)
        records["fingerprint"] = np.array(fingerprints, np.int64).view(np.uint64)
        parts.append(records)
    photos = np.concatenate(parts)
    return photos[np.argsort(photos["key"])]


def _read_unavailable_keys(store: Store, abandoned_keys: Set[str]) -> Keys:
    failed_rows = store.connection.execute("SELECT key FROM photos WHERE status = 'failed'")
    return np.sort(hash_strings(chain(abandoned_keys, (key for (key,) in failed_rows))))


def _get_usable_photos(
    cells: bytes, stored_photos: NDArray[np.void], unavailable_keys: Keys | None
) -> tuple[IntArray, NDArray[np.void]]:
    """Return the review index and the record of each usable photo referenced in `cells`."""
    photo_key_lists = orjson.loads(b"[" + cells.replace(_SEPARATOR, b",") + b"]")
    review_indices = np.repeat(
        np.arange(len(photo_key_lists), dtype=np.int32), np.fromiter(map(len, photo_key_lists), int)
    )
    photos = np.zeros(len(review_indices), _PHOTO_DTYPE)
    photos["key"] = photos["content"] = keys = hash_strings(chain.from_iterable(photo_key_lists))
    usable, indices = _search_keys(keys, stored_photos["key"])
    photos[usable] = stored_photos[indices]
    if unavailable_keys is not None:
        usable |= ~_search_keys(keys, unavailable_keys)[0]
    return review_indices[usable], photos[usable]


def _search_keys(keys: Keys, sorted_keys: Keys) -> tuple[Mask, IntArray]:
    """Return a mask of the `keys` present in `sorted_keys`, and their indices in it."""
    indices = np.searchsorted(sorted_keys, keys)
    found = indices < len(sorted_keys)
    found[found] = sorted_keys[indices[found]] == keys[found]
    return found, indices[found]

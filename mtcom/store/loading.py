"""Load a file's reviews, with a fast path for a workspace's first (usually largest) file."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
from filelock import FileLock

from mtcom.atomic import replace_durably
from mtcom.store.batches import Columns, InsertCounts, filter_rows, insert_rows
from mtcom.store.connection import Store
from mtcom.store.database import open_anonymous_store, open_store
from mtcom.store.identity import ReviewDeduplicator
from mtcom.store.merging import is_derived_id
from mtcom.store.schema import ID_INDEX, UNRECORDED_SOURCE
from mtcom.workspace import Workspace

_CACHE_KIB = 64_000  # fits the id index, which receives inserts in random order
_MAX_IDS, _MAX_DEFERRED_ROWS = 2_000_000, 100_000  # memory limits for `_bulk_insert`


@contextmanager
def open_store_for_import(workspace: Workspace, *, dry_run: bool = False) -> Iterator[Store]:
    """Open the store for an import.

    A new store is filled in a staging directory, with no on-disk journal to write each page twice.
    With `dry_run`, no store is created and the block's changes are rolled back.
    """
    if dry_run:
        open_function = open_store if workspace.store.exists() else open_anonymous_store
        with open_function(workspace) as store, store.transaction(dry_run=True):
            yield store
        return
    workspace.root.mkdir(parents=True, exist_ok=True)
    with FileLock(workspace.creation_lock):
        if not workspace.store.exists():
            staging = Workspace(workspace.root / ".first-import")
            shutil.rmtree(staging.root, ignore_errors=True)
            try:
                with open_store(staging, create=True) as store:
                    store.connection.execute("PRAGMA journal_mode = MEMORY")
                    yield Store(workspace, store.connection)
                    store.connection.execute("PRAGMA journal_mode = WAL")
                replace_durably(staging.store, workspace.store)
            finally:
                shutil.rmtree(staging.root, ignore_errors=True)
            return
    with open_store(workspace) as store:
        yield store


def load_batches(
    store: Store, batches: Iterable[Columns], import_id: int = UNRECORDED_SOURCE
) -> InsertCounts:
    """Add one file's `batches` in a single transaction."""
    deduplicator = ReviewDeduplicator(store, import_id)
    batches_with_ids = chain.from_iterable(map(deduplicator.assign_ids, batches))
    with store.transaction():
        new_count, deferred = (
            _bulk_insert(store, batches_with_ids, import_id) if is_empty(store) else (0, [])
        )
        store.connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        row_count = new_count
        for columns in chain(deferred, batches_with_ids):
            new_count += deduplicator.add_batch(columns)
            row_count += len(columns["text"])
    return InsertCounts(new_count, row_count - new_count)


def is_empty(store: Store) -> bool:
    return store.connection.execute("SELECT 1 FROM reviews LIMIT 1").fetchone() is None


def _bulk_insert(
    store: Store, batches: Iterator[Columns], import_id: int
) -> tuple[int, list[Columns]]:
    """Insert the first row of each id and build the id index afterwards, at a third of the cost.

    Return the inserted row count and the rows deferred to `ReviewDeduplicator`. Stop early at the
    memory limits, or when source ids and derived ids are mixed and could refer to the same review.
    """
    seen_hashes = np.zeros(0, np.int64)  # sorted; a hash collision also defers a row
    id_kinds: set[bool] = set()
    deferred = []
    store.connection.execute("DROP INDEX reviews_by_id")
    for columns in batches:
        ids = columns["review_id"]
        id_kinds.update(map(is_derived_id, ids[:1]))
        if len(id_kinds) > 1:
            deferred.append(columns)
            break
        hashes, first_indices = np.unique(np.fromiter(map(hash, ids), np.int64), return_index=True)
        positions = seen_hashes.searchsorted(hashes)
        is_new = positions == seen_hashes.searchsorted(hashes, "right")
        seen_hashes = np.insert(seen_hashes, positions[is_new], hashes[is_new])
        is_first = np.zeros(len(ids), bool)
        is_first[first_indices[is_new]] = True
        if is_first.all():
            insert_rows(store, columns, import_id)
        else:
            insert_rows(store, filter_rows(columns, is_first.tolist()), import_id)
            deferred.append(filter_rows(columns, is_first.tolist(), keep=False))
        if (
            len(seen_hashes) > _MAX_IDS
            or sum(len(batch["text"]) for batch in deferred) > _MAX_DEFERRED_ROWS
        ):
            break
    store.connection.execute("PRAGMA threads = 2")  # for sorting
    store.connection.execute(ID_INDEX)
    return len(seen_hashes), deferred

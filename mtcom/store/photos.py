"""Stored photos: one file per content hash, and one status row per key.

`stored` has a file, `retry` had a transient failure, `failed` had a permanent failure, and a key
without a row has not been requested.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import orjson

from mtcom.atomic import atomic_write
from mtcom.records import Photo
from mtcom.store.connection import Store

_PAGE_SIZE = 1000


@dataclass(frozen=True, slots=True)
class PhotoFailure:
    reason: str
    is_transient: bool


def add_photo(store: Store, key: str, photo: Photo) -> None:
    """Store `photo` under `key`.

    An existing file with other content is replaced. The file is not fsynced, which would slow small
    batches severalfold: every reader verifies its hash, and `requeue_lost_photos` finds corruption.
    """
    path = store.workspace.get_photo_path(photo.sha256)
    if not path.exists() or path.read_bytes() != photo.jpeg:
        with atomic_write(path, sync=False) as temporary_path:
            temporary_path.write_bytes(photo.jpeg)
    with store.transaction():
        store.connection.execute(
            "INSERT OR REPLACE INTO photos VALUES (?, 'stored', ?, ?, NULL)",
            (key, photo.sha256, photo.fingerprint),
        )


def add_failure(store: Store, key: str, failure: PhotoFailure) -> None:
    """Record `failure` for `key`, unless another command has already stored the photo."""
    with store.transaction():
        store.connection.execute(
            """INSERT INTO photos (key, status, error) VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET status = ?2, error = ?3 WHERE status != 'stored'""",
            (key, "retry" if failure.is_transient else "failed", failure.reason),
        )


def count_by_status(store: Store, status: str) -> int:
    rows = store.connection.execute("SELECT count(*) FROM photos WHERE status = ?", (status,))
    return int(rows.fetchone()[0])


def requeue_failed_photos(store: Store, reason: str = "") -> None:
    """Mark for retry the permanently failed URLs whose error starts with `reason`."""
    with store.transaction():
        store.connection.execute(
            """UPDATE photos SET status = 'retry'
            WHERE status = 'failed' AND key NOT GLOB 'file:*' AND instr(error, ?) = 1""",
            (reason,),
        )


def requeue_lost_photos(store: Store) -> list[str]:
    """Verify every stored photo's file against its hash, and unmark the missing and corrupt ones.

    A URL's row is deleted, so that it is downloaded again. An imported photo is marked as failed,
    and its key is returned.
    """
    execute = store.connection.execute
    lost_rows: list[tuple[str, str]] = []
    page_query = """SELECT key, sha256 FROM photos WHERE key > ? AND status = 'stored'
        ORDER BY key LIMIT ?"""
    rows = [("", "")]
    while rows := execute(page_query, (rows[-1][0], _PAGE_SIZE)).fetchall():
        lost_rows += [row for row in rows if not _is_file_intact(store, row[1])]
    if lost_rows:
        with store.transaction():
            store.connection.executemany(
                "DELETE FROM photos WHERE key = ? AND sha256 = ? AND key NOT GLOB 'file:*'",
                lost_rows,
            )
            store.connection.executemany(
                """UPDATE photos SET status = 'failed', sha256 = NULL, fingerprint = NULL,
                error = 'the stored file was missing or corrupt' WHERE key = ? AND sha256 = ?""",
                lost_rows,
            )
    return [key for key, _ in lost_rows if key.startswith("file:")]


def _is_file_intact(store: Store, sha256: str) -> bool:
    try:
        data = store.workspace.get_photo_path(sha256).read_bytes()
    except FileNotFoundError:
        return False
    return hashlib.sha256(data).hexdigest() == sha256


def delete_unreferenced_photos(store: Store) -> None:
    """Delete the imported photos and the failures that no review references.

    Downloaded photos remain, because their URLs may not be available again.
    """
    execute = store.connection.execute
    with store.transaction():
        deleted = execute(
            """DELETE FROM photos WHERE (key GLOB 'file:*' OR status != 'stored') AND key NOT IN (
                SELECT value FROM reviews, json_each(reviews.photos)
            ) RETURNING sha256"""
        )
        if hashes := {sha256 for (sha256,) in deleted if sha256}:
            hashes.difference_update(sha256 for (sha256,) in execute("SELECT sha256 FROM photos"))
        for sha256 in hashes:
            store.workspace.get_photo_path(sha256).unlink(missing_ok=True)


def find_missing_keys(
    store: Store, shops: Sequence[str] | None = None, reviews: Sequence[int] | None = None
) -> tuple[int, Iterator[str]]:
    """Return the count of keys without a photo in `shops` and `reviews`, and an iterator.

    Unrequested keys come first, in review order. Retries are shuffled, so that the same sequence of
    failing URLs cannot reach a host's consecutive-failure limit on every run. The keys are buffered
    in a temporary table, which keeps memory constant and no read transaction open.
    """
    execute = store.connection.execute
    execute("DROP TABLE IF EXISTS temp.missing")
    execute(
        """CREATE TEMP TABLE missing AS
        SELECT link.value AS key FROM reviews, json_each(reviews.photos) AS link
        LEFT JOIN photos ON photos.key = link.value
        WHERE reviews.photos IS NOT NULL AND coalesce(status, 'retry') = 'retry'
        AND (?1 = 'null' OR shop_id IN (SELECT value FROM json_each(?1)))
        AND (?2 = 'null' OR number IN (SELECT value FROM json_each(?2)))
        GROUP BY link.value ORDER BY iif(status IS NULL, min(number), abs(random() / 2))""",
        (orjson.dumps(shops).decode(), orjson.dumps(reviews).decode()),
    )
    (count,) = execute("SELECT count(*) FROM missing").fetchone()
    page_query = "SELECT key FROM missing WHERE rowid > ? ORDER BY rowid LIMIT ?"
    pages = (
        execute(page_query, (start, _PAGE_SIZE)).fetchall() for start in range(0, count, _PAGE_SIZE)
    )
    return count, (key for page in pages for (key,) in page)

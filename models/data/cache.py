"""Cached Arrow files, each computed once by the first process that acquires its lock.

A file's modification time is the time of its last use, which `prune_cache` reads.
"""

import hashlib
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import xxhash
from filelock import FileLock, Timeout

from mtcom.atomic import atomic_write

logger = logging.getLogger(__name__)

MAX_UNUSED_DAYS = 14
TableProducer = Callable[[], Iterator[pa.Table]]

_PRUNED_PATTERNS = ("reviews-*.arrow", "texts-*.arrow", "photos-*.arrow", "scores-*.json")


def fill_cache(producers: Mapping[Path, TableProducer], on_progress: Callable[[int], None]) -> None:
    """Write each missing or corrupt file from its producer, with one record batch per row.

    Processes on one file system divide the work: the first pass skips the files that another
    process has locked, and the second blocks on them. `on_progress` receives the row count of
    each table written.
    """
    pending_paths = [path for path in producers if not validate_cache_file(path)]
    for blocking in (False, True):
        for path in list(pending_paths):
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(Timeout), FileLock(path.with_suffix(".lock"), blocking=blocking):
                if not validate_cache_file(path):
                    _write_cache_file(path, producers[path](), on_progress)
                pending_paths.remove(path)


def validate_cache_file(path: Path) -> bool:
    """Return whether `path` exists and matches its checksum, and if so mark it as used."""
    try:
        if path.with_suffix(".checksum").read_bytes() != _compute_checksum(path):
            return False
    except FileNotFoundError:
        return False
    mark_as_used(path)
    return True


def mark_as_used(path: Path) -> None:
    with suppress(OSError):  # the cache may be read-only
        os.utime(path)


def prune_cache(directory: Path) -> None:
    """Delete the files that no command has used for `MAX_UNUSED_DAYS`."""
    oldest_time = time.time() - MAX_UNUSED_DAYS * 86_400
    for pattern in _PRUNED_PATTERNS:
        for path in directory.glob(pattern):
            with suppress(FileNotFoundError):  # another process pruned it
                if path.stat().st_mtime < oldest_time:
                    delete_cache_file(path)


def delete_cache_file(path: Path) -> None:
    with suppress(OSError):  # on Windows, another process may have it open
        for suffix in (path.suffix, ".checksum", ".lock"):
            path.with_suffix(suffix).unlink(missing_ok=True)


def _compute_checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).digest()


def _write_cache_file(
    path: Path, tables: Iterator[pa.Table], on_progress: Callable[[int], None]
) -> None:
    if path.exists():
        logger.warning("%s is corrupt. Recomputing it.", path)
    for stale_file in path.parent.glob(f".{path.name}.*.tmp"):  # left by a killed process
        stale_file.unlink()
    table: pa.Table | None = next(tables)
    assert table is not None
    with atomic_write(path) as temporary_path:
        with (
            pa.OSFile(str(temporary_path), "wb") as file,
            pa.ipc.new_file(file, table.schema) as writer,
        ):
            while table is not None:
                writer.write_table(table, max_chunksize=1)
                on_progress(len(table))
                table = next(tables, None)
        path.with_suffix(".checksum").write_bytes(_compute_checksum(temporary_path))

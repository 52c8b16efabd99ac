"""Atomic file writes, and the fsync calls that make them survive a power failure."""

import errno
import os
import uuid
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

_IS_WINDOWS = os.name == "nt"
_SYNC_THREAD_COUNT = 16
# Raised for an unreadable directory, or by a file system that cannot fsync a directory.
_DIRECTORY_SYNC_ERRNOS = {errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP}


@contextmanager
def atomic_write(path: Path, *, sync: bool = True) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds.

    The block must close the file. With `sync=False` the write is atomic but not durable until
    the caller passes `path` to `sync_files`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary_path
        if sync:
            replace_durably(temporary_path, path)
        else:
            temporary_path.replace(path)
    except OSError as error:
        if error.filename in (temporary_path, str(temporary_path)):  # report the user's path
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def replace_durably(source: Path, destination: Path) -> None:
    """Fsync the file `source`, rename it to `destination`, and fsync the destination directory."""
    _sync_path(source)
    source.replace(destination)
    sync_directory(destination.parent)


def sync_files(paths: Collection[Path]) -> None:
    """Fsync the files in `paths`, then each of their parent directories once.

    The calls run concurrently, so that the file system can merge their journal commits.
    """
    with ThreadPoolExecutor(_SYNC_THREAD_COUNT) as executor:
        list(executor.map(_sync_path, paths))
        list(executor.map(sync_directory, {path.parent for path in paths}))


def sync_directory(directory: Path) -> None:
    """Fsync the entries of `directory`. Does nothing on Windows, which cannot open a directory."""
    if _IS_WINDOWS:
        return
    try:
        _sync_path(directory)
    except OSError as error:
        if error.errno not in _DIRECTORY_SYNC_ERRNOS:
            raise


def _sync_path(path: Path) -> None:
    # Windows flushes only a writable descriptor; POSIX opens a directory only read-only.
    descriptor = os.open(path, os.O_RDWR if _IS_WINDOWS else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""SHA-256 of files. A large file's hash is cached until its `stat` result changes."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from mtcom.atomic import atomic_write

MIN_CACHED_BYTES = 16 << 20  # a smaller file is hashed in a few milliseconds


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the content of `path`."""
    stat = path.stat()
    if stat.st_size < MIN_CACHED_BYTES:
        return _compute_sha256(path)
    # `st_ctime_ns` also changes when a tool restores the modification time.
    signature = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino} "
    cache_directory = Path(os.environ.get("MTCOM_CACHE") or user_cache_path("mtcom"))
    entry_name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    entry_path = cache_directory / "file-hashes" / entry_name
    with suppress(OSError, ValueError):
        if (entry := entry_path.read_text(encoding="ascii")).startswith(signature):
            return entry.removeprefix(signature)
    sha256 = _compute_sha256(path)
    with suppress(OSError), atomic_write(entry_path) as temporary_path:  # it may be read-only
        temporary_path.write_text(signature + sha256, encoding="ascii")
    return sha256


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

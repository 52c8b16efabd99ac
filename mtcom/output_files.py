"""Write output files that hold review texts, so that a killed process leaves no copy behind."""

import glob
import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from filelock import FileLock, Timeout

from mtcom.atomic import atomic_write

logger = logging.getLogger(__name__)


@contextmanager
def write_anonymously(path: Path) -> Iterator[BinaryIO]:
    """Yield a file with no name, whose content replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=path.parent) as file:
        yield file
        file.seek(0)
        with atomic_write(path) as temporary_path, temporary_path.open("wb") as destination:
            shutil.copyfileobj(file, destination, 1 << 20)


@contextmanager
def lock_outputs(paths: Iterable[Path]) -> Iterator[None]:
    """Wait until no other process writes `paths`, and delete what a killed one was copying."""
    with ExitStack() as stack:
        for path in sorted({path.parent.resolve() / path.name for path in paths}):
            path.parent.mkdir(parents=True, exist_ok=True)
            lock_path = path.with_name(f".{path.name}.lock")
            lock = FileLock(lock_path)
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except Timeout:
                logger.info("Waiting for another command that is writing %s.", path)
                stack.enter_context(lock)
            stack.callback(_delete_lock_file, lock_path)
            for stale_path in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.tmp"):
                stale_path.unlink()
        yield


def _delete_lock_file(path: Path) -> None:
    """Delete `path` while it is locked. A waiting process creates it again when it next polls."""
    with suppress(OSError):  # Windows cannot delete an open file
        path.unlink()

"""Replace several files in a directory atomically, leaving its other files unchanged.

The new files are written to a hidden staging directory and fsynced. Renaming that directory is the
commit: a crash before it leaves the old files intact, and after it `finish_swap` completes the
remaining renames.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson
from filelock import FileLock, Timeout

from mtcom.atomic import sync_directory, sync_files
from mtcom.errors import UserError

_LOCK, _STAGING, _COMMITTED = ".mtcom.lock", ".mtcom-writing", ".mtcom-committed"


@contextmanager
def atomic_swap(directory: Path, list_managed_files: Callable[[], Iterable[str]]) -> Iterator[Path]:
    """Yield an empty directory whose files replace `list_managed_files()` in `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    staging = directory / _STAGING
    try:
        lock = FileLock(directory / _LOCK).acquire(timeout=1)
    except Timeout:
        raise UserError(f"Another command is writing {directory}. Wait for it to finish.") from None
    with lock:
        _apply_committed(directory)
        old_names = set(list_managed_files())
        shutil.rmtree(staging, ignore_errors=True)
        try:
            (staging / "new").mkdir(parents=True)
            yield staging / "new"
            new_names = _list_files(staging / "new")
            for name in new_names:
                if name not in old_names and (directory / name).exists():
                    raise UserError(
                        f"{directory / name} was not written by mtcom and would be replaced. "
                        "Move it, or choose another --out."
                    )
            _reject_external_symlinks(
                directory, [directory / name for name in [*old_names, *new_names]]
            )
            (staging / "stale.json").write_bytes(orjson.dumps(sorted(old_names - set(new_names))))
            sync_files([staging / "stale.json", *(staging / "new" / name for name in new_names)])
            sync_directory(staging / "new")  # it may contain only subdirectories
            staging.rename(directory / _COMMITTED)
            sync_directory(directory)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        _apply_committed(directory)


def finish_swap(directory: Path) -> None:
    """Complete a committed but interrupted swap in `directory`, if there is one."""
    if (directory / _COMMITTED).exists():
        with FileLock(directory / _LOCK):
            _apply_committed(directory)


def _apply_committed(directory: Path) -> None:
    committed = directory / _COMMITTED
    if not committed.exists():
        return
    new_names = _list_files(committed / "new")
    stale_list_path = committed / "stale.json"
    try:
        stale_names = (
            orjson.loads(stale_list_path.read_bytes()) if stale_list_path.is_file() else []
        )
        old_names = set(stale_names + new_names) & set(_list_files(directory))
    except (ValueError, TypeError) as error:
        raise UserError(
            f"{stale_list_path} is damaged. Delete {committed}, and build again."
        ) from error
    sources = (committed / "new" / name for name in new_names)
    _reject_external_symlinks(
        directory,
        [stale_list_path, *sources, *(directory / name for name in [*old_names, *new_names])],
    )
    # Old files are renamed first and deleted last, because deleting a large file is slow.
    for name in old_names:
        (directory / name).replace(committed / f"old-{name.replace('/', '-')}")
    for name in new_names:
        (directory / name).parent.mkdir(exist_ok=True)
        (committed / "new" / name).replace(directory / name)
    for parent in {directory, *((directory / name).parent for name in [*old_names, *new_names])}:
        sync_directory(parent)
    shutil.rmtree(committed)


def _reject_external_symlinks(directory: Path, paths: Iterable[Path]) -> None:
    """Reject `paths` outside `directory`, which may be untrusted and contain symlinks."""
    for parent in {path.parent for path in paths}:
        if not parent.resolve().is_relative_to(directory.resolve()):
            raise UserError(
                f"{parent} leads out of {directory}. Replace the symlink with a directory."
            )


def _list_files(directory: Path) -> list[str]:
    """Return the files at most one subdirectory deep, as relative POSIX paths."""
    paths = [*directory.glob("*/*"), *directory.glob("*")]
    return [path.relative_to(directory).as_posix() for path in paths if path.is_file()]

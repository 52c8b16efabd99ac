"""Create and open a workspace's store, and translate SQLite errors."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from filelock import FileLock

from mtcom.atomic import atomic_write
from mtcom.errors import IncompleteError, UserError
from mtcom.limits import check_version
from mtcom.store.connection import Store
from mtcom.store.schema import FORMAT_VERSION, TABLE_NAMES
from mtcom.workspace import Workspace

logger = logging.getLogger(__name__)

_BUSY_TIMEOUT_SECONDS = 2


@contextmanager
def open_store(workspace: Workspace, *, create: bool = False) -> Iterator[Store]:
    """Open the store of `workspace`. It must exist unless `create` is true.

    A store of an earlier format version is migrated in place.
    """
    path = workspace.store
    try:
        if not path.exists():
            if not create:
                raise UserError(
                    f"{workspace.root} contains no reviews. Add some with `mtcom import` or "
                    "`mtcom crawl`, or choose another workspace with --workspace."
                )
            _create_store(workspace)
        connection = sqlite3.connect(
            path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        with closing(connection):
            version = _check_format(connection, workspace)
            connection.execute("PRAGMA synchronous = NORMAL")
            if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
                with suppress(sqlite3.OperationalError):  # it may be read-only or in use
                    connection.execute("PRAGMA journal_mode = WAL")  # VACUUM INTO resets the mode
            with _diagnose_on_error(Store(workspace, connection)) as store:
                if version < FORMAT_VERSION:
                    logger.info("Upgrading %s to format version %d", path, FORMAT_VERSION)
                    _migrate_store(store)
                try:
                    yield store
                finally:
                    store.complete_main_file()
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise IncompleteError(
                f"Could not write {path}: {error}. Previously stored data is intact. "
                "Free some disk space and run the same command again."
            ) from error
        if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise _make_corruption_error(workspace, error) from error
        if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            raise UserError(f"Cannot use {path}: {error}. Check its permissions.") from error
        raise


@contextmanager
def open_anonymous_store(workspace: Workspace) -> Iterator[Store]:
    """Open an empty store that is not in `workspace`, and leaves no file even after a kill."""
    with closing(sqlite3.connect("", isolation_level=None, check_same_thread=False)) as connection:
        store = Store(workspace, connection)
        _migrate_store(store)
        yield store


@contextmanager
def _diagnose_on_error(store: Store) -> Iterator[Store]:
    """Check for corrupt cells if the block fails; for speed, normal reads do not validate them."""
    try:
        yield store
    except (TypeError, ValueError, LookupError, ArithmeticError, sqlite3.OperationalError) as error:
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) == sqlite3.SQLITE_ERROR:
            from mtcom.store.diagnosis import find_corruption  # slow: imports pydantic

            if corruption := find_corruption(store):
                raise _make_corruption_error(store.workspace, corruption) from error
        raise


def _make_corruption_error(workspace: Workspace, cause: object) -> UserError:
    return UserError(
        f"{workspace.store} is damaged or is not a store ({cause}). Repair or restore it, "
        "or choose another --workspace."
    )


def _create_store(workspace: Workspace) -> None:
    """Create the store atomically, and only once if several commands start concurrently."""
    workspace.root.mkdir(parents=True, exist_ok=True)
    with FileLock(workspace.creation_lock):
        if workspace.store.exists():
            return
        with atomic_write(workspace.store) as path, closing(sqlite3.connect(path)) as connection:
            connection.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")
            _migrate_store(Store(workspace, connection))


def _migrate_store(store: Store) -> None:
    from mtcom.store.migrations import migrate_store  # slow, and most commands do not need it

    migrate_store(store)


def _check_format(connection: sqlite3.Connection, workspace: Workspace) -> int:
    """Return the store's format version, or raise `UserError` if it cannot be read."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    check_version(workspace.store, version, FORMAT_VERSION)
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    if version < 1 or not tables >= TABLE_NAMES:
        raise UserError(f"{workspace.store} is not an mtcom store. Choose another --workspace.")
    return int(version)

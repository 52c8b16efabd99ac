"""An open connection to a workspace's store, and its transactions."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from mtcom.workspace import Workspace

logger = logging.getLogger(__name__)

_MAX_CHECKPOINT_TIME_FRACTION = 0.02


@dataclass(eq=False)
class Store:
    workspace: Workspace
    connection: sqlite3.Connection
    _next_checkpoint_time: float = field(default=0, init=False, repr=False)

    @contextmanager
    def transaction(self, *, dry_run: bool = False) -> Iterator[None]:
        """Run the block in a write transaction. A nested block joins the outer transaction.

        With `dry_run`, the outermost block is rolled back instead of committed.
        """
        if self.connection.in_transaction:
            yield
            return
        self._acquire_write_lock()
        with self.connection:
            yield
            if dry_run:
                self.connection.rollback()
        # Frequent checkpoints keep the main file nearly complete even if the process is killed.
        if (start := time.monotonic()) >= self._next_checkpoint_time:
            self._checkpoint_log("PASSIVE")
            duration = time.monotonic() - start
            self._next_checkpoint_time = start + duration / _MAX_CHECKPOINT_TIME_FRACTION

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Run the block in a read transaction, isolated from concurrent writers."""
        self.connection.execute("BEGIN")
        with self.connection:
            yield

    def complete_main_file(self) -> None:
        """Checkpoint all commits, which SQLite does by itself only when no connection remains.

        Another connection's older snapshot prevents this until that connection is closed.
        """
        is_complete = self._checkpoint_log("PASSIVE")
        if not is_complete and self.connection.total_changes and not self._checkpoint_log("FULL"):
            logger.warning(
                "The changes are saved in %s-wal, and move to the main file when the other "
                "commands that use it finish. Copy the store only after that.",
                self.workspace.store,
            )

    def _checkpoint_log(self, mode: str) -> bool:
        """Copy the write-ahead log to the main file. Return False if another connection blocks it.

        A failure loses nothing, since the log is durable, and the next checkpoint repeats the copy.
        """
        with suppress(sqlite3.OperationalError):
            cursor = self.connection.execute(f"PRAGMA main.wal_checkpoint({mode})")
            is_busy, frame_count, copied_count = cursor.fetchone()
            return not is_busy and frame_count == copied_count
        return True

    def _acquire_write_lock(self) -> None:
        """Retry with a short busy timeout, because Ctrl-C cannot interrupt SQLite's busy wait."""
        has_logged = False
        while True:
            try:
                self.connection.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
                if not has_logged:
                    logger.info("Waiting for another command to finish writing to the store")
                    has_logged = True

"""An on-disk cache of a job's predictions, for deduplicating rows and resuming the job."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import orjson
import xxhash

from models.prediction.request import Request
from mtcom.errors import IncompleteError

logger = logging.getLogger(__name__)


class Journal:
    def __init__(self, database: sqlite3.Connection, job_identity: int) -> None:
        self._database, self._job_identity = database, job_identity

    def compute_key(self, request: Request) -> bytes:
        """Hash `request`, seeded with the job identity so that another run or option misses."""
        content = orjson.dumps([*request], default=xxhash.xxh3_128_hexdigest)
        return xxhash.xxh3_128_digest(content, self._job_identity)

    def get_predictions(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        statement = "SELECT key, answer FROM answers WHERE key = ?"
        return dict(row for key in keys for row in self._database.execute(statement, (key,)))

    def add_predictions(self, predictions: dict[bytes, bytes]) -> None:
        with self._database:
            self._database.executemany("REPLACE INTO answers VALUES (?, ?)", predictions.items())


@contextmanager
def open_journal(out: Path, job_identity: int) -> Iterator[Journal]:
    """Open the journal next to `out`. It is deleted unless the block raises with it non-empty."""
    path = out.with_name(f".{out.name}.progress")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()  # unlike SQLite, this raises an error that names the directory's problem
    should_delete = False
    try:
        with closing(sqlite3.connect(path)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS answers (key BLOB UNIQUE, answer BLOB)")
            if initial_count := _count_predictions(database):
                logger.info("Resuming with the %s predictions in %s.", f"{initial_count:,}", path)
            try:
                yield Journal(database, job_identity)
            except BaseException:
                if saved_count := _count_predictions(database):
                    logger.info(
                        "Saved %s predictions. Run the same command to resume.", f"{saved_count:,}"
                    )
                should_delete = not saved_count
                raise
            should_delete = True
    except sqlite3.DatabaseError as error:
        raise IncompleteError(
            f"Cannot write predictions to {path}: {error}. Free some space there and in the "
            "temporary directory, or delete that file if it is damaged. Then run the same command "
            "again."
        ) from error
    finally:
        if should_delete:
            path.unlink(missing_ok=True)


def _count_predictions(database: sqlite3.Connection) -> int:
    return int(database.execute("SELECT count(*) FROM answers").fetchone()[0])

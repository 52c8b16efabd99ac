"""Apply the store's rule for duplicate reviews to input files, without a workspace."""

from contextlib import AbstractContextManager, ExitStack

import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from mtcom.store.batches import Columns
from mtcom.store.database import open_anonymous_store
from mtcom.store.identity import IDENTITY_COLUMNS, WHITESPACE, ReviewDeduplicator
from mtcom.store.reviews import pack_table
from mtcom.workspace import Workspace


class DuplicateDetector(AbstractContextManager["DuplicateDetector"]):
    """Finds the rows that `import` would store as new reviews, across batches and files.

    It inserts them, with hashed texts, into an anonymous database that leaves no file behind.
    """

    def __init__(self) -> None:
        self._exit_stack = ExitStack()
        self._store = self._exit_stack.enter_context(open_anonymous_store(Workspace.from_path()))
        self._store.connection.execute("ALTER TABLE reviews ADD COLUMN row_index INTEGER")
        self._store.connection.execute("BEGIN")
        self.start_file()

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def start_file(self) -> None:
        """Begin the next file. Rows with no id and no time are counted per file."""
        self._deduplicator = ReviewDeduplicator(self._store)

    def find_new_rows(self, table: pa.Table) -> list[bool]:
        """Return, for each row of `table`, whether it is the first row of its review."""
        names = [name for name in (*IDENTITY_COLUMNS, "author") if name in table.column_names]
        columns: Columns = pack_table(table.select(names)).to_pydict()
        columns["text"] = [
            xxh3_64_hexdigest(text.strip(WHITESPACE).encode()) for text in columns["text"]
        ]
        columns["row_index"] = list(range(len(table)))
        execute = self._store.connection.execute
        (last_row_id,) = execute("SELECT coalesce(max(number), 0) FROM reviews").fetchone()
        for batch in self._deduplicator.assign_ids(columns):
            self._deduplicator.add_batch(batch)
        is_new = [False] * len(table)
        for (index,) in execute("SELECT row_index FROM reviews WHERE number > ?", (last_row_id,)):
            is_new[index] = True
        return is_new

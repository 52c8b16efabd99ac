"""The annotators' consensus on each review, in the `verdicts` table."""

import orjson

from mtcom.records import Consensus, Label, Span
from mtcom.store.connection import Store
from mtcom.store.rows import unpack_list, unpack_records


def write_consensus(store: Store, row_id: int, consensus: Consensus) -> None:
    """Replace the consensus of the review `row_id`. An empty `consensus` deletes it."""
    with store.transaction():
        if consensus == Consensus():
            store.connection.execute("DELETE FROM verdicts WHERE review = ?", (row_id,))
            return
        parts = (consensus.labels, consensus.disputed, consensus.spans)
        store.connection.execute(
            "INSERT OR REPLACE INTO verdicts VALUES (?, ?, ?, ?, ?)",
            (row_id, *(orjson.dumps(part).decode() for part in parts), consensus.spans_complete),
        )


def read_consensus(store: Store) -> dict[int, Consensus]:
    """Return every consensus, keyed by the review's row id."""
    return {
        row_id: Consensus(
            labels=unpack_records(Label, labels),
            disputed=tuple(unpack_list(disputed)),
            spans=unpack_records(Span, spans),
            spans_complete=bool(spans_complete),
        )
        for row_id, labels, disputed, spans, spans_complete in store.connection.execute(
            "SELECT * FROM verdicts"
        )
    }

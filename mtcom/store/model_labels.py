"""Labelers and their labels. `status` imports this module, so it loads records lazily."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import orjson

from mtcom.store.connection import Store

if TYPE_CHECKING:
    from mtcom.records import Label, Polarity, Span

TABLES: tuple[str, ...] = (
    # `priority` is highest for the labeler that ran last.
    """CREATE TABLE labelers (
        name TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        model TEXT NOT NULL,
        priority INTEGER NOT NULL
    ) WITHOUT ROWID""",
    """CREATE TABLE model_labels (
        review INTEGER NOT NULL REFERENCES reviews (number) ON DELETE CASCADE,
        labeler TEXT NOT NULL,
        fingerprint TEXT NOT NULL,  -- of the weights or prompt that produced this row
        labels TEXT NOT NULL,
        spans TEXT,  -- null if the labeler does not extract terms
        probabilities TEXT NOT NULL,
        PRIMARY KEY (review, labeler)
    )""",
    # The reviews that were sent to annotators. See `mtcom.store.tasks`.
    """CREATE TABLE pushed_reviews (
        review INTEGER PRIMARY KEY REFERENCES reviews (number),
        is_random INTEGER NOT NULL
    )""",
)

LabelerKind = Literal["run", "llm", "file"]


@dataclass(frozen=True)
class Labeler:
    """A labeler's public description. No field holds a local path, a URL or a key."""

    name: str
    kind: LabelerKind
    model: str


@dataclass(frozen=True)
class ModelLabels:
    """One labeler's output for one review. `spans` is None if it does not extract terms."""

    labeler: str
    labels: "tuple[Label, ...]"
    spans: "tuple[Span, ...] | None" = None
    probabilities: "Mapping[str, Mapping[Polarity, float]]" = field(default_factory=dict)


def write_model_labels(
    store: Store, labeler: Labeler, fingerprint: str, outputs: Mapping[int, ModelLabels]
) -> None:
    """Store `outputs`, which are keyed by row id, and give `labeler` the highest priority."""
    rows = (
        (
            labeler.name,
            fingerprint,
            orjson.dumps(output.labels).decode(),
            None if output.spans is None else orjson.dumps(output.spans).decode(),
            orjson.dumps(output.probabilities).decode(),
            row_id,
        )
        for row_id, output in outputs.items()
    )
    with store.transaction():
        store.connection.execute(
            """INSERT OR REPLACE INTO labelers
            SELECT ?, ?, ?, coalesce(max(priority), 0) + 1 FROM labelers""",
            (labeler.name, labeler.kind, labeler.model),
        )
        # The SELECT skips a review that another command has removed meanwhile.
        store.connection.executemany(
            """INSERT OR REPLACE INTO model_labels
            SELECT number, ?, ?, ?, ?, ? FROM reviews WHERE number = ?""",
            rows,
        )


def read_model_labels(
    store: Store, row_ids: Iterable[int], labeler: str | None = None
) -> dict[int, ModelLabels]:
    """Return the labels of `labeler` by row id. By default, each review's latest labeler wins."""
    from mtcom.records import Label, Span
    from mtcom.store.rows import unpack_records

    rows = store.connection.execute(
        """SELECT review, labeler, labels, spans, probabilities
        FROM json_each(:row_ids) CROSS JOIN model_labels ON review = value
        JOIN labelers ON name = labeler WHERE :name IS NULL OR name = :name ORDER BY priority""",
        {"row_ids": orjson.dumps(list(row_ids)).decode(), "name": labeler},
    )
    return {
        row_id: ModelLabels(
            name,
            unpack_records(Label, labels),
            None if spans is None else unpack_records(Span, spans),
            orjson.loads(probabilities),
        )
        for row_id, name, labels, spans, probabilities in rows
    }


def read_labelled_row_ids(store: Store, labeler: str, fingerprint: str) -> set[int]:
    rows = store.connection.execute(
        "SELECT review FROM model_labels WHERE labeler = ? AND fingerprint = ?",
        (labeler, fingerprint),
    )
    return {row_id for (row_id,) in rows}


def read_labelers(store: Store) -> list[Labeler]:
    """Return the labelers, from the highest priority to the lowest."""
    rows = store.connection.execute("SELECT name, kind, model FROM labelers ORDER BY priority DESC")
    return [Labeler(*row) for row in rows]


def count_model_labelled(store: Store) -> dict[str, int]:
    """Return the review count by labeler name."""
    return dict(store.connection.execute("SELECT labeler, count(*) FROM model_labels GROUP BY 1"))


def delete_labeler(store: Store, name: str) -> int:
    """Delete the labeler `name` and its labels, and return the number of affected reviews."""
    with store.transaction():
        store.connection.execute("DELETE FROM labelers WHERE name = ?", (name,))
        deletion = store.connection.execute("DELETE FROM model_labels WHERE labeler = ?", (name,))
        return deletion.rowcount

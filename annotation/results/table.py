"""Write the human labels as a table with one row per review."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from mtcom.atomic import atomic_write
from mtcom.errors import UserError
from mtcom.privacy import mask_contacts
from mtcom.records import HUMAN_SCHEMA, Answer, Consensus
from mtcom.spreadsheet import write_csv
from mtcom.store.connection import Store
from mtcom.store.rows import read_reviews

_SUFFIXES = (".parquet", ".jsonl", ".csv")


def check_table_path(path: Path) -> Path:
    if path.suffix.lower() not in _SUFFIXES:
        raise UserError(f"--out must end in {', '.join(_SUFFIXES)}, got {path}.")
    return path


def write_table(
    path: Path,
    store: Store,
    consensus_by_review: Mapping[int, Consensus],
    answers: Mapping[int, Sequence[Answer]],
    aspects: Sequence[str],
) -> None:
    rows = [
        {"review_id": review.review_id, "text": mask_contacts(review.text)}
        | asdict(consensus_by_review[row_id])
        | {"answers": list(map(_format_answer, answers[row_id]))}
        for row_id, review in zip(
            consensus_by_review, read_reviews(store, consensus_by_review), strict=True
        )
    ]
    with atomic_write(path) as temporary_path:
        if path.suffix.lower() == ".parquet":
            pq.write_table(pa.Table.from_pylist(rows, HUMAN_SCHEMA), temporary_path)
        elif path.suffix.lower() == ".jsonl":
            temporary_path.write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in rows))
        else:
            header = [*HUMAN_SCHEMA.names[:2], *aspects, *HUMAN_SCHEMA.names[2:]]
            write_csv(temporary_path, [header, *(_format_csv_row(row, aspects) for row in rows)])


def _format_answer(answer: Answer) -> dict[str, Any]:
    """Return the fields of `answer` that `HUMAN_SCHEMA` has, so that all formats agree."""
    values = asdict(answer)
    return {name: values[name] for name in HUMAN_SCHEMA.field("answers").type.value_type.names}


def _format_csv_row(row: dict[str, Any], aspects: Sequence[str]) -> list[object]:
    """Return one sortable, filterable cell per aspect, then the remaining columns as JSON."""
    classes = {label["aspect"]: label["stars"] or label["polarity"] for label in row["labels"]}
    json_cells = (orjson.dumps(row[name]).decode() for name in HUMAN_SCHEMA.names[2:])
    return [row["review_id"], row["text"], *map(classes.get, aspects), *json_cells]

"""Stream rows with their predictions to Parquet, JSON Lines or CSV."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from models.prediction.input import PASSTHROUGH_COLUMNS, Row
from mtcom.errors import UserError
from mtcom.readers.times import CHINA_TIMEZONE
from mtcom.records import DATASET_SCHEMA, LABEL_TYPE, SPAN_TYPE
from mtcom.spreadsheet import dump_csv

Writer = Callable[[BinaryIO, Iterator[Row], Sequence[str], bool], None]
"""Takes the file, the rows, the run's aspects, and whether predictions include `attention`."""

_BATCH_ROWS, _BATCHES_PER_ROW_GROUP = 1024, 16
_CONFIDENCE, _TEXT = pa.field("confidence", pa.float64()), pa.field("text", pa.string())
_LABEL, _SPAN = [*LABEL_TYPE, _CONFIDENCE], [*SPAN_TYPE, _CONFIDENCE, _TEXT]
LABEL_FIELDS, SPAN_FIELDS = pa.struct(_LABEL).names, pa.struct(_SPAN).names
_WORD = pa.struct([*list(SPAN_TYPE)[:2], _TEXT, pa.field("weight", pa.float64())])
_ATTENTION = pa.field(
    "attention", pa.struct({"words": pa.list_(_WORD), "photos": pa.list_(pa.float64())})
)


def get_writer(out: Path) -> Writer | None:
    """Return the writer for the suffix of `out`, or None for a workbook, which `mtcom` writes."""
    writers = {
        ".xlsx": None,
        ".csv": _write_csv,
        ".parquet": _write_parquet,
        ".jsonl": _write_jsonl,
    }
    if out.suffix.lower() not in writers or out.is_dir():
        raise UserError(
            f"--out must be a file ending in {', '.join(writers)}, and is {out}. "
            "--page writes a web page."
        )
    return writers[out.suffix.lower()]


def _write_parquet(
    file: BinaryIO, rows: Iterator[Row], aspects: Sequence[str], explain: bool
) -> None:
    extra_fields = [_ATTENTION] if explain else []
    schema = pa.schema(
        [
            *map(DATASET_SCHEMA.field, PASSTHROUGH_COLUMNS),
            ("labels", pa.list_(pa.struct(_LABEL + extra_fields))),
            ("spans", pa.list_(pa.struct(_SPAN + extra_fields))),
        ]
    )
    chunks = iter(lambda: list(islice(rows, _BATCH_ROWS)), [])
    batches = (pa.RecordBatch.from_pylist(chunk, schema) for chunk in chunks)
    with pq.ParquetWriter(file, schema) as writer:
        while group := list(islice(batches, _BATCHES_PER_ROW_GROUP)):
            writer.write_table(pa.Table.from_batches(group))


def _write_jsonl(
    file: BinaryIO, rows: Iterator[Row], aspects: Sequence[str], explain: bool
) -> None:
    names = (*PASSTHROUGH_COLUMNS, "labels", "spans")
    file.writelines(
        orjson.dumps({name: row[name] for name in names}, option=orjson.OPT_APPEND_NEWLINE)
        for row in rows
    )


def _write_csv(file: BinaryIO, rows: Iterator[Row], aspects: Sequence[str], explain: bool) -> None:
    """Write flat columns for filtering and pivoting, then the full prediction as JSON."""
    explained_aspects = aspects if explain else ()

    def format_cells(row: Row) -> list[object]:
        time = row["posted_at"] and row["posted_at"].astimezone(CHINA_TIMEZONE).isoformat(" ")[:19]
        classes = {label["aspect"]: label["stars"] or label["polarity"] for label in row["labels"]}
        summaries = {
            label["aspect"]: _format_attention(label) for label in row["labels"] if explain
        }
        return [
            *({**row, "posted_at": time}[name] for name in PASSTHROUGH_COLUMNS),
            time and time[:7],
            *map(classes.get, aspects),
            *map(summaries.get, explained_aspects),
            *(orjson.dumps(row[name]).decode() for name in ("labels", "spans")),
        ]

    attention_columns = [f"{aspect}_attention" for aspect in explained_aspects]
    header = [*PASSTHROUGH_COLUMNS, "month", *aspects, *attention_columns, "labels", "spans"]
    dump_csv(file, chain([header], map(format_cells, rows)))


def _format_attention(label: Row) -> str:
    attention = label["attention"] or {"words": (), "photos": ()}
    parts, photos = [word["text"] for word in attention["words"]], attention["photos"]
    return ", ".join([*parts, f"photo {photos.index(max(photos)) + 1}"] if photos else parts)

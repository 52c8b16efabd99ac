"""CSV and JSON Lines, with one row per review-aspect pair."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import orjson

from mtcom.export.context import PHOTO_DIRECTORY, ExportContext, Row
from mtcom.spreadsheet import write_csv

_LABEL_COLUMNS = ("aspect", "polarity", "stars", "source")
_METADATA_COLUMNS = ("rating", "shop_id", "shop_name", "posted_at", "tags", "photos")
_COLUMNS = ("id", "text", *_LABEL_COLUMNS, *_METADATA_COLUMNS)


def write_csv_pairs(path: Path, rows: Iterable[Row], context: ExportContext) -> None:
    def format_cell(value: object) -> object:
        return (orjson.dumps(value).decode() if value else None) if type(value) is list else value

    write_csv(
        path, chain([_COLUMNS], (map(format_cell, pair) for pair in _iter_pairs(rows, context)))
    )


def write_jsonl_pairs(path: Path, rows: Iterable[Row], context: ExportContext) -> None:
    with path.open("wb") as file:
        file.writelines(
            orjson.dumps(dict(zip(_COLUMNS, pair, strict=True)), option=orjson.OPT_APPEND_NEWLINE)
            for pair in _iter_pairs(rows, context)
        )


def _iter_pairs(rows: Iterable[Row], context: ExportContext) -> Iterator[tuple[object, ...]]:
    """Yield the values of `_COLUMNS` for each label. A review's pairs are adjacent."""
    for row in rows:
        context.skipped["spans (the format has no terms)"] += len(row["spans"])
        if not row["labels"]:
            context.skipped["reviews with no label"] += 1
            continue
        converted = row | {
            "posted_at": row["posted_at"] and row["posted_at"].isoformat(),
            "photos": [f"{PHOTO_DIRECTORY}/{name}" for name in context.write_photos(row)],
        }
        metadata = [converted[name] for name in _METADATA_COLUMNS]
        for label in row["labels"]:
            context.labels[label["source"]] += 1
            yield row["review_id"], row["text"], *map(label.get, _LABEL_COLUMNS), *metadata

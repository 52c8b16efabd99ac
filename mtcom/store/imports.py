"""The `imports` table: one row for each imported file. Avoids slow imports."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtcom.store.connection import Store

SHORT_HASH_LENGTH = 8


@dataclass(frozen=True)
class ImportRecord:
    """An imported file. `reviews` counts its distinct reviews, shared with other sources or not.

    `options` has the options that were set, and `imported_at` is ISO 8601 in UTC.
    """

    name: str
    path: Path
    sha256: str
    format: str
    reviews: int
    options: dict[str, Any]
    imported_at: str


def read_imports(store: Store) -> list[ImportRecord]:
    """Return the imports that have not been removed, oldest first."""
    rows = store.connection.execute(
        """SELECT path, sha256, format, review_count, options, imported_at FROM imports
        WHERE NOT is_removed ORDER BY id"""
    )
    return [
        ImportRecord(
            Path(path).name, Path(path), sha256, format_name, count, json.loads(options), time
        )
        for path, sha256, format_name, count, options, time in rows
    ]


def compute_import_state(store: Store) -> str:
    """Return a digest that changes when an import is added, replaced or removed."""
    rows = store.connection.execute(
        "SELECT sha256, options, reader_version FROM imports WHERE NOT is_removed ORDER BY id"
    )
    return hashlib.sha256(json.dumps(rows.fetchall()).encode()).hexdigest()[:16]


def compute_file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def format_import_path(path: Path) -> str:
    """Return `path` as the table has it: absolute, and valid UTF-8."""
    return str(path.parent.resolve() / path.name).encode(errors="replace").decode()

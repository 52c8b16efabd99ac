"""The state that the format writers share during one export."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mtcom.taxonomy import Taxonomy

Row = dict[str, Any]  # the fields of DATASET_SCHEMA
Annotation = dict[str, Any]  # the fields of LABEL_TYPE or SPAN_TYPE

PHOTO_DIRECTORY = "images"
PHOTO_NAME = re.compile(r"[0-9a-f]{64}\.jpg")


@dataclass(frozen=True)
class ExportContext:
    """`labels` and `spans` count what was written, by source; `skipped` the rest, by reason."""

    directory: Path
    taxonomy: Taxonomy
    labels: Counter[str] = field(default_factory=Counter)
    spans: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)

    def write_photos(self, row: Row) -> list[str]:
        """Write the photos of `row` to `PHOTO_DIRECTORY`, and return their file names."""
        names = []
        for photo in row["photos"]:
            # Not `photo["path"]`: the dataset may come from someone else.
            names.append(f"{hashlib.sha256(photo['bytes']).hexdigest()}.jpg")
            path = self.directory / PHOTO_DIRECTORY / names[-1]
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(photo["bytes"])
        return names

    def select_mentioned(self, annotations: Iterable[Annotation]) -> Iterator[Annotation]:
        """Yield the `annotations` that have a polarity, and count the others as skipped."""
        for annotation in annotations:
            if annotation["polarity"] == "not_mentioned":
                self.skipped["not_mentioned (the format has no such class)"] += 1
            else:
                yield annotation

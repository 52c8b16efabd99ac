"""Read and validate the input files once, then stream their rows with their model requests."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from models.prediction.predictor import MAX_CHARACTERS, read_photo_bytes
from models.prediction.request import Request
from models.prediction.sources import is_dataset, read_dataset_columns, read_dataset_photos
from mtcom.errors import UserError
from mtcom.progress import show_progress
from mtcom.readers.photo_lists import is_url
from mtcom.readers.sheet import ReadReport
from mtcom.readers.table import read_table
from mtcom.readers.times import CHINA_TIMEZONE
from mtcom.report.shops.periods import Period
from mtcom.store.duplicates import DuplicateDetector

logger = logging.getLogger(__name__)

Row = dict[str, Any]

PASSTHROUGH_COLUMNS = ("review_id", "text", "shop_id", "shop_name", "posted_at", "rating")
"""The input columns that are copied to the output."""

_BATCH_ROWS = 1024
_UTC_OFFSET = pa.scalar(CHINA_TIMEZONE.utcoffset(None) or timedelta(), pa.duration("ms"))


@dataclass(frozen=True)
class InputOptions:
    columns: Mapping[str, str]
    rating_scale: float | None
    encoding: str | None
    find_repeats: bool  # whether rows get `is_repeat`
    keep_cells: bool  # whether rows get `cells`, their source cells by header


@dataclass
class InputFile:
    path: Path
    is_dataset: bool
    rating_scale: float | None
    report: ReadReport = field(default_factory=ReadReport)
    headers: dict[str, None] = field(default_factory=dict)  # an ordered set
    batch_count: int = 0

    @property
    def export_key(self) -> tuple[str, ...]:
        """Equal for files with the same columns, even if their rows could not be read."""
        return tuple(sorted(chain(*self.report.columns.values(), self.report.unread_columns)))


class InputTables(AbstractContextManager["InputTables"]):
    """The rows of all input files, spooled to a temporary file that has no name."""

    def __init__(self, options: InputOptions, report: ReadReport) -> None:
        self._options, self.report = options, report
        self._spool = TemporaryFile()  # noqa: SIM115
        self._warned_about_photo = False
        self.files: list[InputFile] = []
        self._rows_by_day: Counter[Any] = Counter()

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def load_files(self, paths: Sequence[Path]) -> None:
        """Read every row of `paths`, so that errors precede any inference."""
        errors = self._spool_files(paths, [self._options.rating_scale] * len(paths))
        # A small file's few ratings, such as one 10, may not reveal the scale of its export.
        scales: dict[tuple[str, ...], float] = {}
        for file in self.files:
            if scale := file.report.rating_scale:
                scales[file.export_key] = max(scale, scales.get(file.export_key, 0))
        shared_scales = [scales.get(file.export_key) for file in self.files]
        if shared_scales != [file.report.rating_scale for file in self.files]:
            errors = self._spool_files(paths, shared_scales)
        if errors:
            raise errors[0]
        for file in self.files:
            self.report.notes.update(file.report.notes)
            for name, headers in file.report.columns.items():
                self.report.columns[name] = [
                    *dict.fromkeys(self.report.columns.get(name, []) + headers)
                ]

    @property
    def headers(self) -> list[str]:
        return list({header: None for file in self.files for header in file.headers})

    @property
    def text_headers(self) -> set[str]:
        """The headers of the columns whose cells are text even if they look like numbers."""
        fields = ("id", "text", "shop", "shop_name")
        headers = {header for name in fields for header in self.report.columns.get(name, ())}
        return headers | {"review_id", "text", "shop_id", "shop_name"}

    @property
    def available_period(self) -> Period | None:
        days = list(filter(None, self._rows_by_day))
        return Period(min(days), max(days)) if days else None

    def count_rows(self, period: Period | None) -> int:
        return sum(
            count for day, count in self._rows_by_day.items() if not period or period.includes(day)
        )

    def iter_texts(self) -> Iterator[str | None]:
        for _, batches in self._iter_spool():
            for batch in batches:
                yield from batch["text"].to_pylist()

    def read_requests(
        self, with_photos: bool, period: Period | None
    ) -> Iterator[tuple[Row, Request]]:
        """Yield the rows in `period`, or all rows. Each also has its `day` and its `file` name."""
        for file, batches in self._iter_spool():
            embedded_photos = read_dataset_photos(file.path) if file.is_dataset else None
            for row in (row for batch in batches for row in batch.to_pylist()):
                photos = row.pop("photos", None)
                if with_photos and embedded_photos:
                    photos = next(embedded_photos)
                if period and not period.includes(row["day"]):
                    continue
                text, tags = row["text"] or "", list(filter(None, row.pop("tags") or ()))
                if len(text) > MAX_CHARACTERS:
                    text, photos = "", None
                    note = f"reviews left unanswered, of over {MAX_CHARACTERS:,} characters"
                    self.report.add_note(note, 1)
                row["file"] = file.path.name
                loaded_photos = (
                    list(map(self._load_photo, photos)) if with_photos and photos else []
                )
                yield row, Request(text, tags, loaded_photos, file.is_dataset)

    def _spool_files(
        self, paths: Sequence[Path], rating_scales: Sequence[float | None]
    ) -> list[UserError]:
        """Replace the spool's content, and return the error of each file that has one."""
        errors = []
        self._spool.seek(0)
        self._rows_by_day.clear()
        self.files = list(map(InputFile, paths, map(is_dataset, paths), rating_scales))
        with show_progress() as bars, DuplicateDetector() as detector:
            bar = bars.add_task("Checking the input", total=None)
            for file in self.files:
                detector.start_file()
                try:
                    for table in self._read_file(file):
                        self._spool_table(file, table, detector)
                        bars.advance(bar, len(table))
                except UserError as error:
                    errors.append(error)
        return errors

    def _read_file(self, file: InputFile) -> Iterator[pa.Table]:
        if not file.is_dataset:
            options = self._options
            yield from read_table(
                file.path,
                options.columns,
                file.rating_scale,
                file.report,
                encoding=options.encoding,
                with_labels=False,
                with_cells=True,
            )
            return
        for table in read_dataset_columns(file.path, (*PASSTHROUGH_COLUMNS, "tags")):
            cells = [table[name].cast(pa.string()) for name in PASSTHROUGH_COLUMNS]
            yield table.append_column(
                "cells", pc.make_struct(*cells, field_names=PASSTHROUGH_COLUMNS)
            )

    def _spool_table(self, file: InputFile, table: pa.Table, detector: DuplicateDetector) -> None:
        columns = {name: table[name] for name in (*PASSTHROUGH_COLUMNS, "tags")}
        if not file.is_dataset:
            columns["photos"] = table["photos"]
        local_times = pc.add(table["posted_at"].cast(pa.timestamp("ms")), _UTC_OFFSET)
        columns["day"] = local_times.cast(pa.date32())
        self._rows_by_day.update(columns["day"].to_pylist())
        if self._options.find_repeats:
            text_index = table.column_names.index("text")
            with_texts = table.set_column(text_index, "text", table["text"].fill_null(""))
            columns["is_repeat"] = pc.invert(
                pa.array(detector.find_new_rows(with_texts), pa.bool_())
            )
        headers = _make_unique(table["cells"].type.names)
        file.headers |= dict.fromkeys(headers)
        if self._options.keep_cells:
            columns["cells"] = pc.make_struct(*table["cells"].flatten(), field_names=headers)
        spooled = pa.table(columns)
        with pa.ipc.new_stream(self._spool, spooled.schema) as writer:
            writer.write_table(spooled, max_chunksize=_BATCH_ROWS)
        file.batch_count += 1

    def _iter_spool(self) -> Iterator[tuple[InputFile, Iterator[pa.RecordBatch]]]:
        """Yield each file with its batches, which must be consumed before the next file."""
        self._spool.seek(0)
        for file in self.files:
            streams = (pa.ipc.open_stream(self._spool) for _ in range(file.batch_count))
            yield file, (batch for stream in streams for batch in stream)

    def _load_photo(self, photo: str | Mapping[str, bytes] | None) -> bytes | str:
        if not isinstance(photo, str):
            return (photo and photo["bytes"]) or b""
        if is_url(photo):
            return "which are URLs, and are never fetched"
        try:
            return read_photo_bytes(photo)
        except (OSError, ValueError):
            if not self._warned_about_photo:
                logger.warning("Cannot open the photo %s. Skipping all unreadable photos.", photo)
            self._warned_about_photo = True
            return "which cannot be opened"


def _make_unique(headers: Sequence[str]) -> list[str]:
    """Append its column number to each header that repeats an earlier one."""
    return [
        f"{header} ({index + 1})" if header in headers[:index] else header
        for index, header in enumerate(headers)
    ]

"""`predict_file`: stream tables of reviews through a run, and write predictions and a page.

The main process does all file I/O. It broadcasts each chunk of rows, and every process predicts on
its shard.
"""

import os
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

from models.prediction.input import InputOptions, InputTables, Row
from models.prediction.job import Job
from models.prediction.journal import Journal, open_journal
from models.prediction.output import get_writer
from models.prediction.predictor import Predictor
from models.prediction.request import Request
from models.prediction.sources import list_input_files
from models.prediction.summary import create_collector, summarize_run
from models.runtime.distributed import join_process_group
from mtcom.errors import UserError
from mtcom.output_files import lock_outputs, write_anonymously
from mtcom.progress import show_progress
from mtcom.readers.sheet import ReadReport
from mtcom.report.language import Language, Translator, detect_language, validate_language
from mtcom.report.rendering import validate_page_path
from mtcom.report.shops.page import write_shop_page
from mtcom.report.shops.periods import Period, parse_period
from mtcom.report.shops.workbook import ShopWorkbook
from mtcom.workspace import StrPath, Workspace
from mtcom.xlsx import MAX_ROWS

# The chunk size per process. It is large enough for length-sorted batches with little padding, and
# small enough to hold in memory or recompute: at most 2,000 rows, or 30 MB of photos.
CHUNK_CHARACTERS = 100_000
_ROW_OVERHEAD_CHARACTERS, _PHOTO_BYTES_PER_CHARACTER = 50, 300


@dataclass(frozen=True)
class FilePredictions:
    """`reviews`, `urgent` and `changes` are None unless a page or a workbook was written."""

    out: Path | None
    rows: int  # in the selected period
    rows_unanswered: int  # with no label and no span, as when the text is blank
    photos: int
    photos_skipped: int  # URLs, which are never fetched, and files that cannot be read
    page: Path | None
    columns: dict[str, list[str]]  # the input columns mapped to each field
    notes: dict[str, int]  # counts of skipped items, by reason
    files: list[Path]
    reviews: int | None  # the rows that do not repeat an earlier one
    urgent: int | None
    changes: int | None


@dataclass(frozen=True)
class _OutputOptions:
    out: Path | None
    page: Path | None
    period: Period | None
    language: Language | None
    workspace: Workspace

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.out, self.page) if path]

    @property
    def has_workbook(self) -> bool:
        return bool(self.out and not get_writer(self.out))

    @property
    def has_statistics(self) -> bool:
        return self.has_workbook or bool(self.page)


def predict_file(
    run: StrPath,
    file: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    page: StrPath | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    language: Language | None = None,
    aspects: Sequence[str] = (),
    explain: bool = False,
    columns: Mapping[str, str] | None = None,
    rating_scale: float | None = None,
    encoding: str | None = None,
    device: str = "auto",
    workspace: StrPath | None = None,
) -> FilePredictions:
    """Predict on the rows of `file`: tables, a dataset's Parquet files, or directories of them.

    `out` gets one row per input row from `since` to `until`, and `page` an HTML summary by shop.
    `language`, of the page and of an .xlsx `out`, defaults to that of the reviews.
    An interrupted call resumes when repeated. Under `torchrun`, rows are sharded across processes.
    """
    inputs = [file] if isinstance(file, str | os.PathLike) else file
    validate_language(language)
    options = _OutputOptions(
        out=None if out is None else Path(out).expanduser(),
        page=None if page is None else validate_page_path(page, "--page"),
        period=parse_period(since, until),
        language=language,
        workspace=Workspace.from_path(workspace),
    )
    if not options.paths:
        raise UserError("Give --out for the predictions, --page for an HTML summary, or both.")
    input_options = InputOptions(
        columns or {}, rating_scale, encoding, options.has_statistics, options.has_workbook
    )
    with join_process_group() as distributed, InputTables(input_options, ReadReport()) as source:
        distributed.run_on_main(lambda: _load_input(source, inputs, options))
        job = Job(Predictor(run, device=device, workspace=workspace), distributed, aspects, explain)
        if distributed.is_main:
            return distributed.broadcast(_write_outputs(job, source, options))
        message: FilePredictions | dict[bytes, Request]
        while isinstance(message := distributed.broadcast(None), dict):
            job.predict_chunk(message)
        return message


def _load_input(source: InputTables, inputs: Iterable[StrPath], options: _OutputOptions) -> None:
    paths = (Path(path).expanduser() for path in inputs)
    source.load_files(list_input_files(paths, options.paths, source.report))
    row_count = source.count_rows(options.period)
    if options.period and not row_count:
        available = source.available_period
        raise UserError(
            f"No review is within --since and --until. They run from {available.first} to "
            f"{available.last}."
            if available
            else "--since and --until need dates, and no review has one. Name their column with "
            "--column time=NAME."
        )
    if options.has_workbook and row_count >= MAX_ROWS:
        raise UserError(
            f"The input has {row_count:,} rows, and a sheet holds {MAX_ROWS - 1:,}. "
            "Choose a period with --since, or write .csv or .parquet."
        )
    undated_or_outside = source.count_rows(None) - row_count
    source.report.add_note("rows left out, outside the period or undated", undated_or_outside)


def _write_outputs(job: Job, source: InputTables, options: _OutputOptions) -> FilePredictions:
    predictor, out, period = job.predictor, options.out, options.period
    translate = Translator(options.language or detect_language(source.iter_texts()))
    counts: Counter[str] = Counter()
    collector = None
    with ExitStack() as stack:
        stack.enter_context(lock_outputs(options.paths))
        journal = stack.enter_context(open_journal(options.paths[0], job.identity))
        if options.has_statistics:
            collector = create_collector(
                predictor, options.workspace, source.available_period, period
            )
            period = stack.enter_context(closing(collector)).required_period
        predicted = stack.enter_context(
            closing(_predict_rows(job, source, period, journal, counts))
        )
        rows = _count_rows(collector.record_rows(predicted) if collector else predicted, counts)
        if out:
            with write_anonymously(out) as file:
                if write := get_writer(out):
                    write(file, rows, predictor.aspects, job.explain)
                elif collector:
                    workbook = ShopWorkbook(collector, predictor.aspects, translate)
                    workbook.write(file, rows, source.headers, source.text_headers)
        deque(rows, maxlen=0)  # without `out`, nothing has consumed the iterator
        if collector and options.page:
            file_names = [file.path.name for file in source.files]
            write_shop_page(
                options.page, collector, file_names, summarize_run(predictor), translate
            )
    return FilePredictions(
        out=out,
        rows=counts["rows"],
        rows_unanswered=counts["unanswered"],
        photos=counts["photos"],
        photos_skipped=counts["skipped"],
        page=options.page,
        columns=source.report.columns,
        notes=dict(source.report.notes),
        files=[file.path for file in source.files],
        reviews=counts["rows"] - collector.repeat_count if collector else None,
        urgent=collector.urgent_count if collector else None,
        changes=len(collector.changes) if collector else None,
    )


def _count_rows(rows: Iterable[Row], counts: Counter[str]) -> Iterator[Row]:
    for row in rows:
        counts["rows"] += 1
        counts["unanswered"] += not (row["labels"] or row["spans"])
        yield row


def _predict_rows(
    job: Job, source: InputTables, period: Period | None, journal: Journal, counts: Counter[str]
) -> Generator[Row, None, None]:
    """Yield the rows of `period` with their predictions. Requests in `journal` skip inference."""
    distributed = job.distributed
    with show_progress() as bars:
        bar = bars.add_task("Predicting", total=source.count_rows(period))
        rows = source.read_requests(job.predictor.uses_photos, period)
        for chunk in _chunk_rows(rows, CHUNK_CHARACTERS * distributed.world_size):
            keys = [journal.compute_key(request) for _, request in chunk]
            requests = {key: request for key, (_, request) in zip(keys, chunk, strict=True)}
            predictions = journal.get_predictions(requests)
            uncached = {key: request for key, request in requests.items() if key not in predictions}
            if uncached:
                step = len(chunk) * distributed.world_size / len(uncached)
                new_predictions = job.predict_chunk(
                    distributed.broadcast(uncached), partial(bars.advance, bar, step)
                )
                journal.add_predictions(new_predictions)
                predictions |= new_predictions
            for key, (row, _) in zip(keys, chunk, strict=True):
                for reason in job.attach_prediction(row, predictions[key]):
                    counts["skipped" if reason else "photos"] += 1
                    source.report.add_note(f"photos skipped, {reason}", bool(reason))
                yield row
            counts["predicted"] += len(chunk)
            bars.update(bar, completed=counts["predicted"])


def _chunk_rows(
    rows: Iterable[tuple[Row, Request]], target_size: int
) -> Iterator[list[tuple[Row, Request]]]:
    chunk, chunk_size = [], 0
    for row, request in rows:
        chunk.append((row, request))
        chunk_size += _ROW_OVERHEAD_CHARACTERS + len(row["text"] or "")
        chunk_size += sum(map(len, request.photos)) // _PHOTO_BYTES_PER_CHARACTER
        if chunk_size >= target_size:
            yield chunk
            chunk, chunk_size = [], 0
    if chunk:
        yield chunk

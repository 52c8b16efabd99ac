"""Read any supported input file: a table or a public corpus."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from operator import attrgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from mtcom.limits import check_file
from mtcom.readers.corpora.file import CorpusFile
from mtcom.readers.corpora.recognition import detect_corpus_format
from mtcom.readers.formats import is_text
from mtcom.readers.labels.annotations import to_list_array
from mtcom.readers.labels.aspects import AspectResolver
from mtcom.readers.options import ReadOptions
from mtcom.readers.sheet import BATCH_ROWS, ReadReport
from mtcom.readers.table import read_batches
from mtcom.readers.text import check_line_lengths, resolve_encoding
from mtcom.records import REVIEW_SCHEMA, Review


def read_file(path: Path, options: ReadOptions, report: ReadReport) -> Iterator[pa.Table]:
    """Yield batches with the `REVIEW_SCHEMA` columns that `path` has, and fill in `report`.

    A batch may also have the columns `author` and `photo_bytes` (embedded photos).
    """
    check_file(path)
    aspects = AspectResolver(options, report)
    if taxonomy_path := _find_own_taxonomy(path):
        aspects.adopt_taxonomy(taxonomy_path)
    if is_text(path):
        encoding = resolve_encoding(path, options.encoding)
        options = replace(options, encoding=encoding)
        has_columns = options.columns or options.label_columns
        file = CorpusFile(path, encoding, aspects, report.notes)
        if not has_columns and (corpus_format := detect_corpus_format(file)):
            report.format = corpus_format.name
            check_line_lengths(path)
            reviews = corpus_format.read_reviews(file)
            yield from map(_convert_reviews, batched(reviews, BATCH_ROWS))
            return
    for table in read_batches(path, options, aspects, report):
        yield _drop_empty_rows(table, report)


def _find_own_taxonomy(path: Path) -> Path | None:
    """Return the taxonomy of the mtcom dataset or export that contains `path`, if there is one."""
    directory = path.absolute().parent
    for marker in (directory / "export.json", directory.parent / "manifest.json"):
        if marker.is_file() and (taxonomy_path := marker.with_name("taxonomy.toml")).is_file():
            return taxonomy_path
    return None


def _convert_reviews(reviews: Sequence[Review]) -> pa.Table:
    columns = {}
    for name in ("review_id", "text", "photos", "labels", "spans", "spans_complete"):
        convert = to_list_array if name in ("labels", "spans") else pa.array
        columns[name] = convert(
            list(map(attrgetter(name), reviews)), REVIEW_SCHEMA.field(name).type
        )
    return pa.table(columns)


def _drop_empty_rows(table: pa.Table, report: ReadReport) -> pa.Table:
    """Drop rows without review content, such as a footer or a second header row."""
    has_content = pc.not_equal(table["text"], "")
    for name in {*table.column_names} - {
        "text",
        "shop_id",
        "shop_name",
        "author",
        "spans_complete",
    }:
        column = table[name]
        lengths = pc.list_value_length(column) if pa.types.is_list(column.type) else None
        has_content = pc.or_kleene(
            has_content, column.is_valid() if lengths is None else pc.greater(lengths, 0)
        )
    empty_count = len(table) - has_content.combine_chunks().true_count
    report.add_note("rows skipped (no text, id, rating, time or photo)", empty_count)
    return table.filter(has_content) if empty_count else table

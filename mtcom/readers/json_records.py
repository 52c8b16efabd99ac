"""JSON and JSON Lines files with one object per review, at any nesting depth."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from mtcom.errors import UserError
from mtcom.readers.json_lists import KeyPath, Record, RecordFinder
from mtcom.readers.sheet import (
    HEAD_ROWS,
    ReadReport,
    Sheet,
    batch_rows,
    check_column_count,
    format_cell,
)
from mtcom.readers.text import (
    MAX_DOCUMENT_MEGABYTES,
    check_line_lengths,
    iter_numbered_lines,
    read_document,
)

# Unlike orjson, `json` accepts NaN and lone surrogates.
_DECODER = json.JSONDecoder(strict=False)


def open_json_sheet(
    path: Path, columns: Mapping[str, str], encoding: str, report: ReadReport
) -> Sheet:
    finder = RecordFinder(str(path), columns)
    iter_records = _create_reader(path, encoding, finder)
    lists = finder.survey_lists(iter_records())
    paths = dict.fromkeys(finder.choose_paths(lists))
    for key_path, record_list in lists.items():
        if record_list.has_texts and key_path not in paths:
            location = ".".join(key_path) or "the top level"
            report.add_note(
                f"objects skipped in {location}, which is not the list of reviews",
                record_list.count,
            )
    names = list({name: None for key_path in paths for name in lists[key_path].names})
    check_column_count(str(path), len(names))

    def iter_rows() -> Iterator[list[str]]:
        return (
            [_format_json_cell(record.get(name)) for name in names]
            for key_path, record in iter_records()
            if key_path in paths
        )

    head = [names, *islice(iter_rows(), HEAD_ROWS)] if names else []
    return Sheet(str(path), head, lambda body: batch_rows(iter_rows()), has_header_row=False)


def _format_json_cell(value: object) -> str:
    while isinstance(value, dict) and len(value) == 1 and next(iter(value)).startswith("$"):
        (value,) = value.values()  # MongoDB's {"$numberLong": "1"}
    return format_cell(value)


def _create_reader(
    path: Path, encoding: str, finder: RecordFinder
) -> Callable[[], Iterator[tuple[KeyPath, Record]]]:
    """Return an iterator factory. JSON Lines are reread per pass; one document is cached."""

    def parse_records(text: str, first_line: int) -> list[tuple[KeyPath, Record]]:
        try:
            return list(finder.iter_records(_DECODER.decode(text)))
        except json.JSONDecodeError as error:
            raise UserError(
                f"{path}, line {first_line + error.lineno - 1}, column {error.colno}: not "
                f"valid JSON ({error.msg}). Fix it, or save the file again if it is truncated."
            ) from error
        except (RecursionError, ValueError) as error:
            raise UserError(f"{path} nests too deeply, or has too long a number.") from error

    if path.stat().st_size > MAX_DOCUMENT_MEGABYTES * 1e6:
        check_line_lengths(path)
    lines = [line for _, line in islice(iter_numbered_lines(path, encoding), 2)]
    if len(lines) > 1 and re.fullmatch(r"\{.*\},?|\[.*\]", lines[0], re.DOTALL):
        return lambda: (
            record
            for line_number, line in iter_numbered_lines(path, encoding)
            for record in parse_records(line.rstrip(","), line_number)
        )
    return parse_records(read_document(path, encoding), 1).__iter__

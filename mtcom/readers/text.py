"""Open text files, detecting the encoding."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from mtcom.errors import UserError
from mtcom.limits import check_file

# Big5 and Windows-1252 often decode as GB18030 too. They are candidates so that they are refused.
_CANDIDATE_ENCODINGS = ["utf_8", "gb2312", "gb18030", "cp950", "cp1252"]
_SAMPLE_BYTES = 1 << 18
_MAX_LINE_BYTES = 8_000_000
_ASCII_PUNCTUATION = re.compile(rb"[\r\n\t!-/:-?]")  # never part of a multi-byte character

MAX_DOCUMENT_MEGABYTES = 1000  # size limit for a file that is loaded into memory


def resolve_encoding(path: Path, encoding: str | None = None) -> str:
    """Return the codec that reads `path`: `encoding`, or the detected one if that is None."""
    name = codecs.lookup(encoding or _detect_encoding(path)).name
    return "utf-8-sig" if name == "utf-8" else name


def _detect_encoding(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf_16"
    if len(start) == _SAMPLE_BYTES:
        start = start[: max(map(start.rfind, b'\r\n", ')) + 1]
    # The library inspects only a few chunks, which ASCII text would dilute.
    sample = b" ".join(part for part in _ASCII_PUNCTUATION.split(start) if not part.isascii())
    matches = from_bytes(
        sample, cp_isolation=_CANDIDATE_ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    valid_encodings = [name for match in matches for name in match.could_be_from_charset]
    if "utf_8" in valid_encodings:
        return "utf_8"
    # GB2312 is strict enough to be decisive. Its superset also decodes Windows-1252's `’t`, which,
    # unlike Chinese, has no adjacent non-ASCII bytes.
    is_best = any(match.encoding == "gb18030" and not matches[0] < match for match in matches)
    if "gb2312" in valid_encodings or (is_best and re.search(rb"[\x80-\xff]{2}", sample)):
        return "gb18030"
    others = [name for name in valid_encodings if name != "gb18030"]
    raise UserError(
        f"{path} is not text in UTF-8, UTF-16 or GB18030. Save it as UTF-8, or name its encoding, "
        f"as in --encoding {next(iter(others), 'cp1252')}."
    )


@contextmanager
def open_text(
    path: Path, newline: str | None = None, encoding: str | None = None
) -> Iterator[TextIO]:
    encoding = resolve_encoding(path, encoding)
    try:
        with path.open(encoding=encoding, newline=newline) as file:
            yield file
    except UnicodeError as error:
        raise UserError(
            f"{path} is not {encoding.removesuffix('-sig')} text throughout. Save it as UTF-8, or "
            "name its encoding with --encoding."
        ) from error


def read_document(path: Path, encoding: str | None = None) -> str:
    check_file(path, MAX_DOCUMENT_MEGABYTES, "Save it in smaller parts.")
    with open_text(path, encoding=encoding) as file:
        return file.read()


def read_prefix(path: Path, length: int, encoding: str | None = None) -> str:
    with open_text(path, encoding=encoding) as file:
        return file.read(length)


def check_line_lengths(path: Path) -> None:
    """Reject a file with an oversized line, by probing for a line end every `_MAX_LINE_BYTES`."""
    with path.open("rb") as file:
        for start in range(0, path.stat().st_size - _MAX_LINE_BYTES, _MAX_LINE_BYTES):
            file.seek(start)
            line = file.readline(_MAX_LINE_BYTES)
            if not line.endswith(b"\n") and b"\r" not in line:
                raise UserError(
                    f"{path} has a line of over {_MAX_LINE_BYTES // 10**6} MB. "
                    "Check the path, or fix the line."
                )


def iter_numbered_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Yield (line number from 1, stripped line) for each non-blank line."""
    with open_text(path, encoding=encoding) as file:
        yield from (
            (line_number, line.strip()) for line_number, line in enumerate(file, 1) if line.strip()
        )

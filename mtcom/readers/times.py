"""Parse times as epoch milliseconds. A time without a zone is in China Standard Time."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.compute as pc

from mtcom.readers.cells import (
    CellErrors,
    InvalidCellError,
    all_match,
    normalize_cell,
    normalize_integer,
    parse_distinct,
)

CHINA_TIMEZONE = timezone(timedelta(hours=8))

_EXCEL_EPOCH = datetime(1899, 12, 30, tzinfo=CHINA_TIMEZONE)
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?!\d)")
_DATE = re.compile(r"(?<![\d:])(\d{4}|\d\d(?=[-年]))\s*[-/.年]\s*(\d\d?)\s*[-/.月]\s*(\d\d?)(?!\d)")
_TIME_OF_DAY = re.compile(
    r"(\d\d?)[:时点](\d\d?)?(?:[:分](\d\d?(?:\.\d+)?))?\s*(z|utc|gmt|[-+]\d\d:?\d\d)?"
)
_INCOMPLETE_DATE = re.compile(
    r"前|刚刚|[今昨]天|ago|today|yesterday|^\D*\d\d?[-/月]\d\d?(?![-/\d])|^\D*\d{4}[-/年]\d\d?月?$"
)


def parse_times(
    cells: pa.Array, day_first: bool | None, errors: CellErrors | None = None
) -> pa.Array:
    """Parse `cells`. Blank cells and incomplete dates, such as 昨天 or 09-21, become null."""
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if all_match(cells, r"^1\d{12}$"):
        return cells.cast(pa.int64())
    if all_match(cells, r"^1\d{9}$"):
        return pc.multiply(cells.cast(pa.int64()), 1000)
    if all_match(cells, r"^20\d\d-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?$"):
        with suppress(pa.ArrowInvalid):
            return pc.subtract(cells.cast(pa.timestamp("ms")).cast(pa.int64()), 8 * 3_600_000)
    return parse_distinct(
        cells.fill_null(""), lambda cell: parse_time(cell, day_first), pa.int64(), errors
    )


def is_year_last(cell: str) -> bool:
    return _YEAR_LAST.match(normalize_cell(cell)) is not None


def is_day_first(cells: Iterable[str]) -> bool | None:
    """Whether dates such as 04/09/2021 are day-first, or None if all `cells` are ambiguous."""
    for cell in cells:
        if (match := _YEAR_LAST.match(normalize_cell(cell))) and max(
            int(match[1]), int(match[2])
        ) > 12:
            return int(match[1]) > 12
    return None


def parse_time(cell: str, day_first: bool | None = None) -> int | None:
    text = normalize_integer(cell).lower()
    if re.fullmatch(r"\d\.\d{0,8}e\+?\d+", text):
        raise InvalidCellError(
            cell,
            "a time with all its digits, which a spreadsheet has rounded away. Import the "
            "original file, or skip the column with --column time=",
        )
    if match := _YEAR_LAST.match(text):
        if day_first is None and int(match[1]) != int(match[2]):
            raise InvalidCellError(
                cell,
                "a date that shows whether the day or the month is first. Write the year first, "
                "or skip the column with --column time=",
                is_systematic=True,
            )
        day, month = (match[1], match[2]) if day_first else (match[2], match[1])
        text = f"{match[3]}-{month}-{day}{text[match.end() :]}"
    try:
        time = _parse_datetime(text)
        if time is not None and not 1990 <= time.year < 2100:
            raise ValueError(time)
    except (ValueError, OverflowError, OSError) as error:
        raise InvalidCellError(
            cell,
            "a time such as 2021-09-04 21:51, 2021年9月4日 or 1630763461. Fix the cell, name the "
            "right column with --column time=NAME, or skip the column with --column time=",
        ) from error
    return None if time is None else round(time.timestamp() * 1000)


def _parse_datetime(text: str) -> datetime | None:
    if re.fullmatch(r"20\d{6}(\d{4}|\d{6})?", text):
        return datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S").replace(tzinfo=CHINA_TIMEZONE)
    if re.fullmatch(r"\d+([.,]\d+)?(e\+?\d+)?", text):
        return _convert_numeric_time(float(text.replace(",", ".")))
    if date := _DATE.search(text):
        year, month, day = map(int, date.groups())
        midnight = datetime(year + 2000 * (year < 100), month, day, tzinfo=CHINA_TIMEZONE)
        return _add_time_of_day(midnight, text[date.end() :].partition("更新")[0])
    if _INCOMPLETE_DATE.search(text):
        return None
    if not (re.search(r"[a-z]{3}", text) and re.search(r"\d{4}", text)):
        raise ValueError(text)
    from dateutil import parser  # parses month names

    return parser.parse(
        text.upper(),
        default=datetime(2000, 1, 1, tzinfo=CHINA_TIMEZONE),
        tzinfos={"CST": CHINA_TIMEZONE},
    )


def _convert_numeric_time(number: float) -> datetime | None:
    if number == 0:
        return None
    if number < 100_000:
        return _EXCEL_EPOCH + timedelta(seconds=round(number * 86_400))
    return datetime.fromtimestamp(number / 1000 if number > 1e11 else number, CHINA_TIMEZONE)


def _add_time_of_day(midnight: datetime, text: str) -> datetime:
    match = _TIME_OF_DAY.search(text)
    if not match:
        return midnight
    hour, zone = int(match[1]), match[4]
    if re.search("pm|下午|晚上", text):
        hour = hour % 12 + 12
    elif re.search("am|上午|凌晨", text):
        hour %= 12
    time = midnight.replace(hour=hour, minute=int(match[2] or 0))
    if zone:
        offset = datetime.strptime("Z" if zone.isalpha() else zone, "%z")
        time = time.replace(tzinfo=offset.tzinfo)
    return time + timedelta(seconds=float(match[3] or 0))

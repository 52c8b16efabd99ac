"""The period that `--since` and `--until` select, and the two periods that are compared."""

import re
from calendar import monthrange
from datetime import date, timedelta
from typing import NamedTuple

from mtcom.errors import UserError

_DATE = re.compile(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?)?")
_MIN_LATEST_DAYS = 15  # a shorter final month is compared together with the month before it
_ONE_DAY = timedelta(1)


class Period(NamedTuple):
    """A range of days in China's time zone. Both ends are inclusive."""

    first: date
    last: date

    def includes(self, day: date | None) -> bool:
        return day is not None and self.first <= day <= self.last


class Comparison(NamedTuple):
    previous: Period
    latest: Period


def parse_period(since: str | date | None, until: str | date | None) -> Period | None:
    """Return the selected period, or None if neither end is given."""
    if since is None and until is None:
        return None
    period = Period(
        date.min if since is None else _parse_date(since, "--since").first,
        date.max if until is None else _parse_date(until, "--until").last,
    )
    if period.first > period.last:
        raise UserError(f"--since {since} is after --until {until}. Swap them.")
    return period


def plan_comparison(available: Period, selected: Period | None) -> Comparison:
    """Choose the periods to compare. `available` spans the dated reviews, and overlaps `selected`.

    The latest period is the selected one if any review precedes it, and otherwise the last month.
    """
    last = min(available.last, selected.last if selected else date.max)
    if selected and selected.first > available.first:
        first = selected.first
    else:
        first = (last - timedelta(_MIN_LATEST_DAYS - 1)).replace(day=1)
    day_count = (last - first).days + 1
    if first.day == 1 and day_count >= _MIN_LATEST_DAYS:
        month_count = get_month_index(last) - get_month_index(first) + 1
        previous_first = get_month_start(get_month_index(first) - month_count)
    else:
        previous_first = first - timedelta(day_count)
    return Comparison(Period(previous_first, first - _ONE_DAY), Period(first, last))


def get_month_index(day: date) -> int:
    return day.year * 12 + day.month - 1


def get_month_start(month_index: int) -> date:
    return date(month_index // 12, month_index % 12 + 1, 1)


def _parse_date(value: str | date, option: str) -> Period:
    """Return the days of the year, month or day that `value` names."""
    text = value.isoformat()[:10] if isinstance(value, date) else value.strip()
    try:
        if not (match := _DATE.fullmatch(text)):
            raise ValueError(text)
        year, first_month, last_month = int(match[1]), int(match[2] or 1), int(match[2] or 12)
        return Period(
            date(year, first_month, int(match[3] or 1)),
            date(year, last_month, int(match[3] or monthrange(year, last_month)[1])),
        )
    except ValueError:
        raise UserError(
            f"{option} takes a day, month or year, as in 2021-06-01, 2021-06 or 2021; got {text!r}."
        ) from None

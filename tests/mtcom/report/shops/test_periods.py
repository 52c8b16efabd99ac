from datetime import date

import pytest

from mtcom import UserError
from mtcom.report.shops.periods import Period, parse_period, plan_comparison


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        (None, None, "2021-06-01 2021-07-31 2021-08-01 2021-09-09"),
        (None, "2021-08", "2021-07-01 2021-07-31 2021-08-01 2021-08-31"),
        ("2021-06", "2021-09", "2021-02-01 2021-05-31 2021-06-01 2021-09-09"),
        ("2020", "2020", "2019-01-01 2019-12-31 2020-01-01 2020-12-31"),
        (date(2021, 8, 1), "2021/8/7", "2021-07-25 2021-07-31 2021-08-01 2021-08-07"),
        ("2000", "2021-03", "2021-02-01 2021-02-28 2021-03-01 2021-03-31"),
    ],
)
def test_compared_periods(since, until, expected):
    available = Period(date(2018, 1, 5), date(2021, 9, 9))
    previous, latest = plan_comparison(available, parse_period(since, until))
    assert " ".join(map(str, (*previous, *latest))) == expected


@pytest.mark.parametrize(
    ("since", "until", "message"),
    [
        ("June", None, "--since takes a day"),
        (None, "2021-02-30", "--until takes a day"),
        ("2021-09", "2021-06", "is after --until"),
    ],
)
def test_invalid_period_is_rejected(since, until, message):
    with pytest.raises(UserError, match=message):
        parse_period(since, until)

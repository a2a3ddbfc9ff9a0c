from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.durations import format_duration, parse_duration
from rovedist.errors import InputError
from rovedist.study.tables.table import Table
from rovedist.study.tables.times import read_times


def seconds(texts, name="time", order=None, zone=None):
    table = Table("t.csv", {"time": name}, {"time": texts}, list(range(2, len(texts) + 2)), {})
    return read_times(table, "time", order, zone)[0].tolist()


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "text",
    [
        "2018-10-21 18:00",
        "2018-10-21T18:00:00.000Z",
        "2018/10/21 18:00:00 UTC",
        "2018-10-21 18:00:00+00",
        "2018-10-21 23:30:00+0530",
        "2018-10-21 14:30 -03:30",
        "21.10.2018 18:00",
        "10/21/2018 6:00:00 PM",
        "21-Oct-2018 18:00",
        "October 21, 2018 6:00 p.m.",
        "20181021 18:00",
        "43394.75",
        "43394,75",
        "1540144800",
        "1540144800000",
    ],
)
def test_spellings_of_one_moment(text):
    assert seconds([text]) == [utc(2018, 10, 21, 18)]


@given(
    st.lists(st.datetimes(datetime(1975, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y %H:%M:%S%z"]),
    st.integers(-48, 56),
)
def test_times_are_right_or_refused_and_right_once_the_order_is_given(moments, form, quarters):
    zone = timezone(timedelta(minutes=15 * quarters))
    moments = [moment.replace(microsecond=0, tzinfo=zone) for moment in moments]
    texts, expected = [f"{m:{form}}" for m in moments], [m.timestamp() for m in moments]
    offset = moments[0].isoformat()[-6:]
    assert seconds(texts, order="dmy" if form[1] == "d" else "mdy", zone=offset) == expected
    try:
        assert seconds(texts, zone=offset) == expected
    except InputError as error:
        assert "date_order" in str(error)


def test_two_digit_years_are_not_swapped_with_days():
    days = ["13/01/05 00:00", "14/01/05 00:00", "15/01/05 00:00"]
    assert seconds(days)[0] == utc(2005, 1, 13)
    with pytest.raises(InputError, match="date_order"):
        seconds(["13/01/05 00:00", "13/01/06 00:00", "13/01/07 00:00"])


def test_one_file_has_one_order():
    with pytest.raises(InputError, match="row 3.*another order"):
        seconds(["13/01/2020 00:00", "01/14/2020 00:00"])


def test_the_zone_of_a_value_beats_its_column_which_beats_the_study():
    noon = ["2020-07-13 12:00"]
    assert seconds(noon, zone="Europe/Rome") == [utc(2020, 7, 13, 10)]
    assert seconds(noon, "GMT Time", zone="Europe/Rome") == [utc(2020, 7, 13, 12)]
    assert seconds([noon[0] + "-01"], "GMT Time", zone="Europe/Rome") == [utc(2020, 7, 13, 13)]


@pytest.mark.parametrize(
    ("text", "name", "zone", "words"),
    [
        ("2020-07-13 12:00", "Time [Local]", None, "timezone"),
        ("2020-07-13 12:00", "Time GMT+2", None, "timezone"),
        ("2020-03-29 02:30", "time", "Europe/Rome", "does not exist"),
        ("2020-07-13 12:00 CEST", "time", None, "offset"),
        ("2020-02-30 12:00", "time", None, "not a date"),
        ("12:00", "time", None, "has no date"),
        ("17", "time", None, "time = false"),
    ],
)
def test_doubtful_times_are_refused(text, name, zone, words):
    with pytest.raises(InputError, match=f"t.csv, row 2.*{words}"):
        seconds([text], name, zone=zone)


@given(st.text("0123456789:-/. TZ+apme,²", max_size=22))
def test_any_text_is_a_plausible_time_blank_or_a_message(text):
    try:
        [value] = seconds([text.strip()], zone="Europe/Rome")
    except InputError as error:
        assert "row 2" in str(error)
    else:
        assert np.isnan(value) or utc(1799, 1, 1) < value < utc(2202, 1, 1)


@given(st.integers(1, 10**7))
def test_durations_read_back(duration):
    assert parse_duration(format_duration(duration)) == duration


def test_durations_need_known_units():
    assert [parse_duration(t) for t in ("1h30min", "2 Days", "1.5 hours")] == [5400, 172800, 5400]
    for text in (6, "6", "-6h", "1 month", "500ms", "1,5h"):
        with pytest.raises(ValueError, match="not a duration"):
            parse_duration(text)

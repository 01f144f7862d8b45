"""Single values, worked by hand."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

from uvr_core.clock import SECOND
from uvr_core.data import values
from uvr_core.data.times import read_times
from uvr_core.errors import DataError


def utc(*fields):
    return int(datetime(*fields, tzinfo=UTC).timestamp()) * SECOND


def times(*raw, date_format=None):
    return read_times(pl.Series(raw), "Europe/Helsinki", date_format)[0].to_list()


def test_every_spelling_of_one_time():
    instant = utc(2024, 1, 31, 11, 5)
    texts = (
        *("2024-01-31T13:05:00", "2024-01-31 13:05", "2024/01/31 13:05:00.000", "2024-01-31 1:05 PM"),
        *("2024-01-31T11:05:00Z", "2024-01-31 11:05:00 UTC", "2024-01-31 13:05:00+02", "2024-01-31 06:05:00 -0500"),
        *("31.1.2024 13:05", "1706699100", "1706699100.0", "1706699100000"),
    )
    assert times(*texts) == [instant] * len(texts)
    assert times(1706699100, 1706699100_000, 1706699100_000_000, 1706699100_000_000_000) == [instant] * 4
    assert times("01/31/2024 13:05") == [instant]


def test_a_date_is_its_local_midnight():
    midnight = [utc(2024, 1, 31, 22)]
    assert times(date(2024, 2, 1)) == times("2024-02-01") == midnight
    assert times("01/02/2024", date_format="%d/%m/%Y %H:%M") == times(20240201, date_format="%Y%m%d") == midnight


def test_what_is_no_time_is_not_guessed_at():
    assert times("45322", "20240131", "31/01/24", "2024-02-30", "2024-01-31 13:05 EST", "soon") == [None] * 6


@pytest.mark.parametrize(
    ("texts", "mark", "expected"),
    [
        (["12,5", "1.234,5", "1 234", "2.500"], None, [12.5, 1234.5, 1234, 2500]),
        (["12.5", "1,234.5", "1,234", "1e3"], None, [12.5, 1234.5, 1234, 1000]),
        (["4.300"], None, [4.3]),
        (["4,300"], ",", [4.3]),
        (["4,300"], ".", [4300]),
        (["inf", "1e39", "12 €", "1,2,3"], ".", [None] * 4),
    ],
)
def test_numbers(texts, mark, expected):
    assert values.numbers(pl.Series(texts), mark).to_list() == expected


@pytest.mark.parametrize(("text", "usual_mark"), [("1,234", "."), ("1.234", ",")])
def test_a_number_that_reads_both_ways_is_refused(text, usual_mark):
    with pytest.raises(DataError, match="decimal_mark"):
        values.numbers(pl.Series(["850", text]), None, usual_mark)


@pytest.mark.parametrize(
    "text", ["Fish, chips|Café", "Fish, chips; Café", '["Fish, chips", "Caf\\u00e9"]', '{"Fish, chips",Cafe\u0301}']
)
def test_tags(text):
    assert values.tags(pl.Series([text, "[]"])).to_list() == [["Fish, chips", "Café"], []]


def test_a_float_is_an_id_only_while_it_is_exact():
    assert values.ids(pl.Series([7.0, 7.5, 2.0**53])).to_list() == ["7", None, None]

"""Turns times as exported into instants. A time that cannot be read becomes null."""

import re

import polars as pl

from uvr_core.clock import DAY, SECOND
from uvr_core.errors import DataError

_CLOCKS = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", "")
_ZONED = ("%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M%#z")
_YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})\b"


def read_times(raw: pl.Series, timezone: str, date_format: str | None) -> tuple[pl.Series, pl.Series]:
    """The instants, and whether each was a local time that a change of the clocks skips or repeats."""
    if raw.dtype.is_temporal():
        if raw.dtype not in (pl.Date, pl.Datetime):
            raise DataError("holds no dates. Give the date with the time.")
        return _instants(raw.cast(pl.Datetime("us", getattr(raw.dtype, "time_zone", None))), timezone)

    instants = _epochs(raw)
    shifted = pl.repeat(False, len(raw), eager=True)
    if raw.dtype.is_numeric() and not date_format:
        return instants, shifted
    text = raw.cast(pl.String)
    if date_format:
        # Columns such as opened_at may hold the date alone.
        for layout in (re.split(r"[ T,]+%[HITR]", date_format)[0], date_format):
            try:
                own, own_shifted = _instants(text.str.to_datetime(layout, time_unit="us", strict=False), timezone)
            except pl.exceptions.PolarsError:
                raise DataError(f"cannot be read with {date_format!r}. Correct `data.date_format`.") from None
            instants, shifted = own.fill_null(instants), shifted | own_shifted
    else:
        text = _year_first(text)
    text = text.str.replace(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:T|,?\s+|$)", "$1-$2-$3 ").str.strip_chars_end()
    text = text.str.replace(r"\s*(?:Z|UTC|GMT)$", "+00:00").str.replace(r"\s+([+-][\d:]+)$", "$1")
    text = text.set(~text.str.contains(r"^\d{4}-").fill_null(False), None)
    for layout in (*_ZONED, *(f"%Y-%m-%d{clock}" for clock in _CLOCKS)):
        text = text.set(instants.is_not_null(), None)
        if text.null_count() == len(text):
            break
        more, more_shifted = _instants(
            text.str.to_datetime(layout, time_unit="us", strict=False, cache=False), timezone
        )
        instants, shifted = instants.fill_null(more), shifted | more_shifted
    return instants, shifted


def _instants(times: pl.Series, timezone: str) -> tuple[pl.Series, pl.Series]:
    """A repeated local time is the first of the two; a skipped one keeps the offset from before the change."""
    if getattr(times.dtype, "time_zone", None):
        return times.dt.epoch("us"), pl.repeat(False, len(times), eager=True)

    def localised(local: pl.Series) -> pl.Series:
        return local.dt.replace_time_zone(timezone, ambiguous="null", non_existent="null").dt.epoch("us")

    instants = localised(times)
    shifted = instants.is_null() & times.is_not_null()
    if shifted.any():
        instants = instants.fill_null(localised(times.dt.offset_by("-24h")) + DAY)
    return instants, shifted


def _epochs(raw: pl.Series) -> pl.Series:
    """Seconds, or milli-, micro- or nanoseconds, told apart by size. Years and spreadsheet serials are too small."""
    whole, real = pl.first().cast(pl.Int64, strict=False), pl.first().cast(pl.Float64, strict=False)
    instant = (
        pl.when(real.is_between(1e8, 3e11))
        .then((real * SECOND).round().cast(pl.Int64, strict=False))
        .when(real.is_between(3e11, 1e13))
        .then((real * 1000).round().cast(pl.Int64, strict=False))
        .when(real.is_between(3e14, 1e16))
        .then(whole)
        .when(real >= 3e17)
        .then(whole // 1000)
    )
    return raw.to_frame().select(instant).to_series()


def _year_first(text: pl.Series) -> pl.Series:
    """Rewrites 31/01/2024 and 01/31/2024, where the column as a whole shows which number is the day."""
    dates = text.str.extract(_YEAR_LAST, 0).drop_nulls().unique().sort()
    if dates.is_empty():
        return text
    day_first, month_first = (bool((dates.str.extract(_YEAR_LAST, n).cast(pl.Int8) > 12).any()) for n in (1, 2))
    if day_first == month_first:
        raise DataError(
            f"has dates such as {dates[0]!r}, in which day and month are ambiguous. "
            'Set `data.date_format`, such as "%d/%m/%Y %H:%M:%S".'
        )
    return text.str.replace(_YEAR_LAST, "$3-$2-$1" if day_first else "$3-$1-$2")

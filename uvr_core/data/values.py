"""Turns columns as exported into typed ones. A value that cannot be read becomes null."""

import json

import polars as pl

from uvr_core.data.settings import DataSettings
from uvr_core.errors import DataError
from uvr_core.terms import DOMAINS

_NULLS = ["", "NULL", "\\N"]
# These may be an id or a name, but never a number, a flag or a time.
_NO_VALUES = [*_NULLS, "null", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "None", "<NA>", "-"]
_FLAGS = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True) | dict.fromkeys(
    ("0", "0.0", "false", "f", "no", "n"), False
)
_FLOAT32_MAX = 3.4e38
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 is a thousand or so, or a little over one


def trimmed(raw: pl.Series, *, textual: bool) -> pl.Series:
    """Without padding, and with null for each way of writing that there is no value."""
    if raw.dtype.is_float():
        return raw.fill_nan(None)
    if raw.dtype in (pl.Categorical, pl.Enum, pl.Binary, pl.Null):
        raw = raw.cast(pl.String)
    if raw.dtype != pl.String:
        return raw
    text = pl.first().str.strip_chars()
    return _apply(raw, pl.when(~text.is_in(_NULLS if textual else _NO_VALUES)).then(text))


def ids(raw: pl.Series) -> pl.Series:
    if raw.dtype.is_float():  # as pandas saves integers with gaps
        exact = (pl.first() % 1 == 0) & (pl.first().abs() < (2**53 if raw.dtype == pl.Float64 else 2**24))
        raw = _apply(raw, pl.when(exact).then(pl.first()).cast(pl.Int64))
    return raw.cast(pl.String)


def tags(raw: pl.Series) -> pl.Series:
    """From lists, from delimited text, or from lists as JSON, Python or PostgreSQL print them."""
    if not isinstance(raw.dtype, pl.List | pl.Array):
        text = pl.first().cast(pl.String)
        items = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^,\s][^,]*"""
        unquoted = pl.element().str.replace(r"""^"(.*)"$|^'(.*)'$""", "${1}${2}").map_batches(_unescaped, pl.String)
        printed = text.str.strip_chars("[]{}").str.extract_all(items).list.eval(unquoted)
        # A tag may hold a comma where something rarer stands between tags.
        delimiter = next((mark for mark in "|;" if raw.cast(pl.String).str.contains(mark, literal=True).any()), ",")
        raw = _apply(
            raw, pl.when(text.str.contains(r"^[\[{].*[\]}]$")).then(printed).otherwise(text.str.split(delimiter))
        )
    tag = pl.element().str.strip_chars().str.normalize("NFC")
    return raw.cast(pl.List(pl.String)).list.eval(tag.filter(tag != ""))


def domains(raw: pl.Series, settings: DataSettings) -> pl.Series:
    names = {name: name for name in DOMAINS} | settings.domain_names
    positions = {name.strip().lower(): DOMAINS.index(domain) for name, domain in names.items()}
    return raw.cast(pl.String).str.to_lowercase().replace_strict(positions, default=None, return_dtype=pl.Int8)


def flags(raw: pl.Series) -> pl.Series:
    if raw.dtype == pl.Boolean:
        return raw
    if raw.dtype.is_numeric():
        return _apply(raw, pl.when((pl.first() == 0) | (pl.first() == 1)).then(pl.first() == 1))
    return raw.cast(pl.String).str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)


def numbers(raw: pl.Series, decimal_mark: str | None, usual_mark: str = ".") -> pl.Series:
    """Text is read with `decimal_mark`, else with the mark that the column shows, else with the file's `usual_mark`."""
    if raw.dtype.is_temporal():
        return raw.clear(len(raw)).cast(pl.Float64)
    if raw.dtype in (pl.Float32, pl.Decimal):
        raw = raw.cast(pl.String).cast(pl.Float64)  # 4.3 stays 4.3, as it would in CSV
    if raw.dtype == pl.String:
        plain = raw.cast(pl.Float64, strict=False)
        if (decimal_mark or usual_mark) == "." and plain.null_count() == raw.null_count():
            raw = plain
        else:
            raw = _number_text(raw, decimal_mark or shown_decimal_mark(raw) or _unless_unsure(raw, usual_mark))
    number = pl.first().cast(pl.Float64, strict=False)
    return _apply(raw, pl.when(number.abs() < _FLOAT32_MAX).then(number))


def shown_decimal_mark(text: pl.Series) -> str | None:
    """The mark of most of the values that can be read in only one way."""
    text = text.filter(~text.str.contains(_EITHER_WAY))
    commas, points = (text.str.contains(rf"^[^{mark}]*[{mark}]\d+$").sum() for mark in ",.")
    return "," if commas > points else "." if points else None


def _unless_unsure(text: pl.Series, usual_mark: str) -> str:
    unsure = text.filter(text.str.contains(_EITHER_WAY) & ~text.str.contains(usual_mark, literal=True))
    if len(unsure):
        raise DataError(
            f"has numbers such as {unsure[0]!r}, whose mark may stand for decimals or thousands. "
            'Set `data.decimal_mark` to "," or ".".'
        )
    return usual_mark


def _number_text(text: pl.Series, decimal_mark: str) -> pl.Series:
    value, group = pl.first(), "[, '’\u00a0\u202f]" if decimal_mark == "." else "[. '’\u00a0\u202f]"  # noqa: RUF001
    grouped = value.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal_mark}]\d*)?$")
    plain = pl.when(grouped).then(value.str.replace_all(group, "")).otherwise(value)
    return _apply(text, plain.str.replace(decimal_mark, ".", literal=True))


def _unescaped(texts: pl.Series) -> pl.Series:
    def unescaped(text: str | None) -> str | None:
        try:
            return json.loads(f'"{text}"') if text and "\\" in text else text
        except ValueError:
            return text

    return pl.Series([unescaped(text) for text in texts], dtype=pl.String)


def _apply(values: pl.Series, expression: pl.Expr) -> pl.Series:
    return values.to_frame().select(expression.alias(values.name)).to_series()

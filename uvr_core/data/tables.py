"""The four input tables: their columns, and the pandera schemas that their values must meet."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

import pandera.polars as pa
import polars as pl

from uvr_core.clock import SECOND
from uvr_core.data.opening_hours import open_spans
from uvr_core.data.settings import TableName
from uvr_core.terms import DOMAINS

Kind = Literal["id", "text", "tags", "domain", "number", "flag", "time"]
DTYPES: dict[Kind, pl.DataType] = {
    "id": pl.String(),
    "text": pl.String(),
    "tags": pl.List(pl.String),
    "domain": pl.Int8(),
    "number": pl.Float64(),
    "flag": pl.Boolean(),
    "time": pl.Int64(),
}
_YEAR_2000 = 946_684_800 * SECOND


def rule(fault: str, remedy: str, holds: pl.Expr) -> pa.Check:
    """A check that passes where `holds` is true or null. `fault` says what is wrong with a value that fails."""
    return pa.Check(lambda data: data.lazyframe.select(holds.fill_null(True)), name=fault, description=remedy)


@dataclass(frozen=True)
class Column:
    kind: Kind
    required: bool = False
    checks: tuple[pa.Check, ...] = ()


@dataclass(frozen=True)
class Table:
    name: TableName
    columns: dict[str, Column]
    time: str | None = None  # the column that `as_of` cuts

    def with_numbers(self, names: tuple[str, ...]) -> Self:
        """The table with further numeric columns."""
        return replace(self, columns=self.columns | {n: Column("number") for n in names if n not in self.columns})

    def without(self, names: set[str]) -> Self:
        return replace(self, columns={name: column for name, column in self.columns.items() if name not in names})

    def schema(self) -> pa.DataFrameSchema:
        """For parsed rows. The reader reports absent columns, since it knows which file lacks them."""
        return pa.DataFrameSchema(
            {
                name: pa.Column(DTYPES[column.kind], list(column.checks), nullable=not column.required, required=False)
                for name, column in self.columns.items()
            }
        )


def _readable_hours(texts: pl.Series) -> pl.Series:
    def readable(text: str | None) -> bool:
        try:
            open_spans(text)
        except ValueError:
            return False
        return True

    return pl.Series([readable(text) for text in texts], dtype=pl.Boolean)


def _degrees(name: str, limit: int) -> Column:
    remedy = "Give WGS 84 degrees, and check that lat and lon are not swapped."
    return Column("number", True, (rule(f"is outside -{limit} to {limit}", remedy, pl.col(name).abs() <= limit),))


def _event_time(name: str) -> Column:
    remedy = "Give the real time, not a placeholder."
    return Column("time", True, (rule("is before the year 2000", remedy, pl.col(name) >= _YEAR_2000),))


def _amount(name: str, fault: str = "is negative", holds: Callable[[pl.Expr], pl.Expr] = lambda x: x >= 0) -> Column:
    return Column("number", checks=(rule(fault, "Correct it, or leave it empty.", holds(pl.col(name))),))


_ID = Column("id", required=True)
_DOMAIN = Column("domain", required=True)
_PLACE = {"lat": _degrees("lat", 90), "lon": _degrees("lon", 180)}
_HOURS = rule(
    "is not in the supported syntax",
    "Write hours as `24/7`, `11:00-22:00` or `Mo-Fr 11:00-01:00; Su off`.",
    pl.col("opening_hours").map_batches(_readable_hours, pl.Boolean),
)

STORES = Table(
    "stores",
    {
        "store_id": _ID,
        "domain": _DOMAIN,
        **_PLACE,
        "product_line": Column("text"),
        "name": Column("text"),
        "description": Column("text"),
        "tags": Column("tags"),
        "delivery_radius_km": _amount("delivery_radius_km", "is not above 0", lambda x: x > 0),
        "opening_hours": Column("text", checks=(_HOURS,)),
        "opened_at": Column("time"),
        "closed_at": Column("time"),
        "valid_from": Column("time"),
        "rating": Column("number"),
        "price_level": Column("number"),
        "assortment_size": _amount("assortment_size"),
    },
    time="valid_from",
)
STORE_NUMBERS = ("rating", "price_level", "assortment_size")
ORDERS = Table(
    "orders",
    {
        "order_id": Column("id"),
        "user_id": _ID,
        "store_id": _ID,
        "ordered_at": _event_time("ordered_at"),
        **_PLACE,
        "basket_value": _amount("basket_value"),
        "session_id": Column("id"),
    },
    time="ordered_at",
)
SESSIONS = Table(
    "sessions",
    {
        "session_id": _ID,
        "user_id": _ID,
        "started_at": _event_time("started_at"),
        **_PLACE,
        "domain": _DOMAIN,
        "tag": Column("text"),
    },
    time="started_at",
)
SLATES = Table(
    "slates",
    {
        "session_id": _ID,
        "store_id": _ID,
        "production_rank": _amount("production_rank"),
        "impressed": Column("flag", required=True),
        "clicked": Column("flag", required=True),
        "added_to_basket": Column("flag"),
        "purchased": Column("flag", required=True),
        "delivery_price": Column("number"),
    },
)
OUTCOMES = ("production_rank", "impressed", "clicked", "added_to_basket", "purchased")

# What a column of each kind must hold, as a fault and its remedy.
UNREADABLE: dict[Kind, tuple[str, str]] = {
    "id": ("is not an id", "Export ids as text or integers: a float loses digits."),
    "text": ("is not text", "Export it as text."),
    "tags": ("is not a list of tags", "Give a list, or text with , ; or | between tags."),
    "domain": (f"is not {' or '.join(DOMAINS)}", "Map your own names under `data.domain_names`."),
    "number": ("is not a number", "Give a finite number, without a unit or currency."),
    "flag": ("is not true or false", "Give 0/1, true/false or yes/no."),
    "time": ("is not a time", "Give ISO 8601 or epoch time, or set `data.date_format`."),
}

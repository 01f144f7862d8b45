"""Cleans orders and sessions: what users did, when and where."""

import hashlib

import polars as pl

from uvr_core.cells import cells_at
from uvr_core.clock import MINUTE, Clock
from uvr_core.config import Config
from uvr_core.data.audit import Audit, Fault
from uvr_core.data.catalogue import latest_states, with_store_numbers
from uvr_core.data.places import NULL_ISLAND, SWAPPED, at_null_island, points, swapped, swapped_among

CONTEXT = ("time", "week", "minute_of_week", "lat", "lon", "cell")
CLOCK_SKEW = 5 * MINUTE


def without_anonymous(table: str, rows: pl.DataFrame, config: Config, audit: Audit) -> pl.DataFrame:
    """One id that stands for many people would be learnt as one very busy person."""
    names = [name.lower() for name in config.data.anonymous_user_ids]
    return audit.leave_out(
        table, rows, pl.col("user_id").fill_null("").str.to_lowercase().is_in(names), "anonymous users"
    )


def clean_orders(orders: pl.DataFrame, stores: pl.DataFrame, audit: Audit) -> pl.DataFrame:
    orders = with_store_numbers("orders", orders.rename({"ordered_at": "time"}), stores, audit)
    orders = audit.set_aside("orders", orders, {NULL_ISLAND: at_null_island(orders)})
    at_stores = points(latest_states(stores))[orders["store"].to_numpy()]
    orders = audit.set_aside("orders", orders, {SWAPPED: swapped(orders, at_stores)})
    return _once_each("orders", _with_order_ids(orders), "order_id", ["user_id", "store_id"], audit)


def clean_sessions(sessions: pl.DataFrame, stores: pl.DataFrame, audit: Audit) -> pl.DataFrame:
    sessions = audit.set_aside(
        "sessions", sessions.rename({"started_at": "time"}), {NULL_ISLAND: at_null_island(sessions)}
    )
    if len(stores):
        sessions = audit.set_aside("sessions", sessions, {SWAPPED: swapped_among(sessions, stores)})
    return _once_each("sessions", sessions, "session_id", ["user_id", "domain"], audit)


def without_bots(
    orders: pl.DataFrame, sessions: pl.DataFrame, config: Config, audit: Audit
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Leaves out all that was done by users with more orders in one day than a person makes."""
    limit = config.data.max_daily_orders
    busy = orders.select("user_id", "time").filter(pl.len().over("user_id") > limit)
    by_day = busy.with_columns(day=config.clock.calendar(busy["time"].to_numpy()).day).group_by("user_id", "day").len()
    of_bots = pl.col("user_id").is_in(by_day.filter(pl.col("len") > limit)["user_id"].implode())
    why = f"users with over {limit} orders in a day (`data.max_daily_orders`)"
    return audit.leave_out("orders", orders, of_bots, why), audit.leave_out("sessions", sessions, of_bots, why)


def not_before_sessions(
    orders: pl.DataFrame, sessions: pl.DataFrame, purchases: pl.DataFrame, audit: Audit
) -> pl.DataFrame:
    """Moves an order that is stamped before its own session to the session's start.

    Left where it was, it would be in the history from which that session's outcome is predicted.
    `orders.session` is null where the logs name none; `purchases` has the slates' purchased `session` and `store`.
    """
    starts = sessions.select("session", "user_id", start="time")
    unclaimed = purchases.join(orders, on=["session", "store"], how="anti").join(starts, on="session").sort("start")
    orders = (
        orders.join(starts.drop("user_id"), on="session", how="left")
        .with_columns(latest=pl.col("time") + CLOCK_SKEW)
        .sort("latest")
        .join_asof(
            unclaimed.select("user_id", "store", likely_start="start"),
            left_on="latest",
            right_on="likely_start",
            by=["user_id", "store"],
            check_sortedness=False,
        )
        .with_columns(start=pl.coalesce("start", "likely_start"))
    )
    audit.note(
        "orders", "stamped before their session, and moved to its start", (orders["start"] > orders["time"]).sum()
    )
    return orders.with_columns(time=pl.max_horizontal("time", "start"))


def with_context(rows: pl.DataFrame, clock: Clock) -> pl.DataFrame:
    """Adds the rest of CONTEXT, and `day`."""
    calendar = clock.calendar(rows["time"].to_numpy())
    cell = cells_at(rows["lat"].to_numpy(), rows["lon"].to_numpy())
    return rows.with_columns(pl.Series(name, array) for name, array in (calendar._asdict() | {"cell": cell}).items())


def _with_order_ids(orders: pl.DataFrame) -> pl.DataFrame:
    """An order without an id gets one from its content, so the same row always has the same id."""
    unnamed = orders["order_id"].is_null()
    if not unnamed.any():
        return orders
    amounts = (pl.col("lat", "lon", "basket_value") * 1e6).round().cast(pl.Int64, strict=False)
    content = pl.concat_str("user_id", "store_id", "time", amounts, separator="\x1f", ignore_nulls=True)
    texts = orders.filter(unnamed).select(content).to_series()
    made = [hashlib.blake2b(text.encode(), digest_size=10).hexdigest() for text in texts]
    return orders.with_columns(orders["order_id"].scatter(unnamed.arg_true(), made))


def _once_each(table: str, rows: pl.DataFrame, key: str, identity: list[str], audit: Audit) -> pl.DataFrame:
    """Keeps the earliest row of each id. A later one is a repeat if it agrees on `identity`, and else bad."""
    shared = rows[key].is_duplicated()
    if not shared.any():
        return rows
    repeats = rows.filter(shared).sort("time", pl.exclude("time"), nulls_last=True)
    repeats = audit.leave_out(table, repeats, ~pl.struct(key, *identity).is_first_distinct(), f"repeats of one {key}")
    reused = Fault(key, f"is reused with another {' or '.join(identity)}", "Give each its own id.")
    return pl.concat(
        [rows.filter(~shared), audit.set_aside(table, repeats, {reused: ~repeats[key].is_first_distinct()})]
    )

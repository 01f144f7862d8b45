"""Ranking sessions in both modes: as logged, or one for each order."""

from dataclasses import fields
from datetime import date

import polars as pl

from uvr_core.data.histories import Histories
from uvr_core.data.logs import Logs
from uvr_core.sequences.events import Context


def all_sessions(logs: Logs) -> pl.DataFrame:
    """By time: session, session_id, user, domain, purchased (a store, or -1), day (an ordinal) and the context."""
    if logs.manifest.has_slates:
        sessions = logs.sessions
    else:
        domain = logs.store_domains[logs.orders["store"].to_numpy()]
        sessions = logs.orders.with_columns(session_id="order_id", purchased="store", domain=domain)
    context = [field.name for field in fields(Context)]
    day = logs.clock.calendar(sessions["time"].to_numpy()).day
    return sessions.select("session_id", "user", "domain", "purchased", *context, day=day).with_row_index("session")


def purchase_sessions(logs: Logs) -> pl.DataFrame:
    """The sessions that ended in a purchase, with its `type`, a position in PURCHASE_TYPES."""
    sessions = all_sessions(logs).filter(pl.col("purchased") >= 0)
    user, store, time = (sessions[name].to_numpy() for name in ("user", "purchased", "time"))
    return sessions.with_columns(type=Histories(logs).purchase_types(user, store, time))


def between(sessions: pl.DataFrame, start: date, end: date) -> pl.DataFrame:
    """The sessions from `start` up to, and not including, `end`."""
    return sessions.filter(pl.col("day").is_between(start.toordinal(), end.toordinal(), closed="left"))

"""Notices of what the logs lack. Nothing is changed."""

from datetime import date

import numpy as np
import polars as pl

from uvr_core.data.audit import Audit
from uvr_core.data.catalogue import latest_states
from uvr_core.terms import DOMAINS

# With this many rows on a usual day, a day with none is no accident.
_BUSY_DAY = 10


def note_gaps(stores: pl.DataFrame, orders: pl.DataFrame, sessions: pl.DataFrame, as_of: date, audit: Audit) -> None:
    """`sessions` is empty where only orders were logged."""
    _note_missing_days("orders", orders, as_of, audit)
    _note_missing_days("sessions", sessions, as_of, audit)
    domains = latest_states(stores)["domain"]
    table, active = ("sessions", sessions["domain"]) if len(sessions) else ("orders", domains.gather(orders["store"]))
    for domain in sorted(set(domains.unique()) - set(active.unique())):
        audit.note(
            "stores", f"in {DOMAINS[domain]}, which has no {table} and gets no ranker", (domains == domain).sum()
        )


def _note_missing_days(table: str, rows: pl.DataFrame, as_of: date, audit: Audit) -> None:
    days, counts = np.unique(rows["day"].to_numpy(), return_counts=True)
    if len(days) and np.median(counts) >= _BUSY_DAY:
        missing = np.setdiff1d(np.arange(days[0], as_of.toordinal()), days)
        if len(missing):
            audit.note(table, f"days without a row, the last on {date.fromordinal(missing[-1])}", len(missing))

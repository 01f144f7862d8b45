"""What a retrain would do with an extract, in words."""

from collections.abc import Iterator
from datetime import date, timedelta

import polars as pl

from uvr_core.config import Config
from uvr_core.data.logs import Logs
from uvr_core.data.sessions import between, purchase_sessions
from uvr_core.data.windows import Windows
from uvr_core.features.replay import Replay
from uvr_core.terms import DOMAINS, PURCHASE_TYPES


def describe_tables(logs: Logs) -> Iterator[str]:
    manifest = logs.manifest
    mode = "logged slates" if manifest.has_slates else "orders only: each order is a session"
    yield f"{manifest.country} as of {manifest.as_of} ({manifest.timezone}), {mode}\n"
    rows: list[tuple[str, ...]] = [("table", "rows kept", "first day", "last day")]
    for table, count in manifest.rows.items():
        times = _times(logs, table)
        days = [str(logs.clock.day_of(t)) if isinstance(t, int) else "" for t in (times.min(), times.max())]
        rows.append((table, f"{count:,}", days[0], days[1]))
    yield from _aligned(rows, text_columns=1)
    if manifest.ignored_columns:
        yield "\nIgnored columns"
        yield from (f"  {table}: {', '.join(names)}" for table, names in manifest.ignored_columns.items())
    if manifest.notices:
        yield "\nNotices"
        yield from (f"  {notice.table}: {notice.count:,} {notice.message}" for notice in manifest.notices)
    if manifest.set_aside:
        yield "\nSet aside"
        yield from (f"- {fault}" for fault in manifest.set_aside)


def describe_windows(logs: Logs, windows: Windows, config: Config) -> Iterator[str]:
    sessions = purchase_sessions(logs)
    spans: dict[str, tuple[date, date]] = {
        "train": (windows.train_start, windows.validation_start),
        "validation": (windows.validation_start, windows.test_start),
        "test": (windows.test_start, windows.end),
    }
    rows: list[tuple[str, ...]] = [("domain", "window", "first day", "last day", *PURCHASE_TYPES)]
    few = []
    for domain in windows.domains:
        own = sessions.filter(pl.col("domain") == DOMAINS.index(domain))
        for window, (start, end) in spans.items():
            types = between(own, start, end)["type"]
            counts = {name: int((types == position).sum()) for position, name in enumerate(PURCHASE_TYPES)}
            rows.append((domain, window, str(start), str(end - timedelta(1)), *(f"{n:,}" for n in counts.values())))
        if counts["new"] < config.gate.min_trial_sessions:
            few.append(f"The gate will block {domain}: it needs {config.gate.min_trial_sessions} new sessions in test.")
    yield "\nPurchase sessions (cs: a user's first purchase, new: their first from a store, rec: a reorder)"
    yield from _aligned(rows, text_columns=2)
    yield from few
    if not logs.manifest.has_slates:
        tested = between(sessions, windows.test_start, windows.end)
        batches = Replay(logs, config.history_lag, config.delivery_radius_km).batches(tested, "Making slates")
        if outside := sum(int((~logged.in_slate).sum()) for logged in batches):
            yield (
                f"{outside:,} of the {len(tested):,} test purchases will be left out, since their store was shut or "
                "out of reach. Check delivery_radius_km, opening_hours, opened_at and closed_at."
            )


def _times(logs: Logs, table: str) -> pl.Series:
    if table == "stores":
        return logs.stores.filter(pl.col("valid_from") > 0)["valid_from"]  # not placeholders, such as year 1
    return pl.Series() if table == "users" else (logs.orders if table == "orders" else logs.sessions)["time"]


def _aligned(rows: list[tuple[str, ...]], text_columns: int) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (c.ljust(widths[i]) if i < text_columns else c.rjust(widths[i]) for i, c in enumerate(row))
        yield f"  {'  '.join(cells)}".rstrip()

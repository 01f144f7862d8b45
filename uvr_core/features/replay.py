"""Logged sessions as the requests that serving would have seen, a bounded batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from uvr_core.data.histories import Histories, HistoryLag
from uvr_core.data.logs import Logs, columns_of
from uvr_core.features.market import Market, Markets
from uvr_core.progress import progress_bar
from uvr_core.sequences.batch import MAX_CLICKS, MAX_PURCHASES, SessionBatch
from uvr_core.sequences.events import Context
from uvr_core.sequences.ragged import ranges, split_by_weight

BATCH_CANDIDATES = 100_000
BATCH_CELLS = 4_000_000  # sessions times stores, the size of a batch's look-up tables


@dataclass(frozen=True)
class LoggedBatch:
    """Requests beside what came of them. Models are only ever given `batch` and `market`."""

    batch: SessionBatch
    market: Market
    sessions: pl.DataFrame
    slates: pl.DataFrame | None  # a row for each candidate, where slates were logged
    histories: Histories

    @cached_property
    def purchased(self) -> np.ndarray:
        return self.batch.store == self.sessions["purchased"].to_numpy()[self.batch.session]

    @cached_property
    def in_slate(self) -> np.ndarray:
        """For each session, whether its purchase is among its candidates."""
        return np.bincount(self.batch.session[self.purchased], minlength=len(self.batch)) > 0

    def known(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """For each candidate, or those of `rows`, whether the user had ever bought from it."""
        session = self.batch.session[rows]
        user = self.sessions["user"].to_numpy()[session]
        return self.histories.has_bought(user, self.batch.store[rows], self.batch.context.time[session])

    def lagged(self, histories: Histories) -> SessionBatch:
        """The same requests, with histories that lag otherwise."""
        return replace(self.batch, **_pasts(histories, self.sessions))


class Replay:
    def __init__(self, logs: Logs, history_lag: HistoryLag, default_radius_km: float) -> None:
        self._logs = logs
        self._histories = Histories(logs, history_lag)
        self._markets = Markets(logs, default_radius_km)

    def batches(self, sessions: pl.DataFrame, description: str) -> Iterator[LoggedBatch]:
        """`sessions`, as `all_sessions` gives them, a day at a time. A batch has one domain."""
        with progress_bar(description, len(sessions)) as advance:
            for of_day in sessions.partition_by("day"):
                market = self._markets.on(date.fromordinal(of_day["day"][0]))
                slates = self._logs.slates(market.day) if self._logs.manifest.has_slates else None
                for of_domain in of_day.partition_by("domain"):
                    for part in of_domain.iter_slices(max(1, BATCH_CELLS // len(market.catalogue))):
                        yield from self._batches(part, market, slates)
                        advance(len(part))

    def _batches(self, sessions: pl.DataFrame, market: Market, slates: pl.DataFrame | None) -> Iterator[LoggedBatch]:
        context, domain = columns_of(sessions, Context), sessions["domain"].to_numpy()
        if slates is None:
            store, offsets = market.catalogue.deliverable(context, domain)
        else:
            owner, wanted = slates["session"].to_numpy(), sessions["session"].to_numpy().astype(np.int32)
            rows, offsets = ranges(owner.searchsorted(wanted, "left"), owner.searchsorted(wanted, "right"))
            slates = slates[rows]
            store = slates["store"].to_numpy()
        # The constant stands for a session's history, which costs memory even when its slate is short.
        for part in split_by_weight(np.diff(offsets) + 50, BATCH_CANDIDATES):
            candidates = slice(offsets[part.start], offsets[part.stop])
            logged = None if slates is None else slates[candidates]
            columns = {} if logged is None else {c: logged[c].to_numpy() for c in self._logs.manifest.slate_columns}
            batch = SessionBatch(
                context=context[part],
                domain=domain[part],
                store=store[candidates],
                slate_offsets=offsets[part.start : part.stop + 1] - candidates.start,
                slate_columns=columns,
                **_pasts(self._histories, sessions[part]),
            )
            yield LoggedBatch(batch, market, sessions[part], logged, self._histories)


def _pasts(histories: Histories, sessions: pl.DataFrame) -> dict[str, Any]:
    """The fields of a SessionBatch that describe its users."""
    user, horizon = sessions["user"].to_numpy(), histories.horizon(sessions["time"].to_numpy())
    purchases, purchase_offsets = histories.purchases.latest_before(user, horizon, MAX_PURCHASES)
    clicks, click_offsets = histories.clicks.latest_before(user, horizon, MAX_CLICKS)
    return {
        "purchases": purchases,
        "purchase_offsets": purchase_offsets,
        "clicks": clicks,
        "click_offsets": click_offsets,
    }

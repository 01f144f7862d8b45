"""The one evaluator. Every contender gives a score to each candidate of a window, and is judged on those alone."""

import tempfile
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.quality.data_sets import DataSet
from uvr_core.data.extract import extract_logs
from uvr_core.data.sessions import all_sessions, between, purchase_sessions
from uvr_core.evaluation.metrics import reciprocal_ranks
from uvr_core.features.candidates import Candidates
from uvr_core.features.replay import LoggedBatch, Replay
from uvr_core.sequences.ragged import offsets_of, owners

KEYS = ["session_id", "store_id"]


class Window:
    """Some days' sessions, each with its slate and the user's history up to it. Models learn from before `start`."""

    def __init__(self, data_set: DataSet, back: int) -> None:
        self.data_set, self.back = data_set, back
        self.start, self.end = data_set.window(back)
        self.config = data_set.config({})
        self._scratch = tempfile.TemporaryDirectory(prefix="uvr-bench-")
        self.logs = extract_logs(data_set.data, data_set.country, self.end, self.config, Path(self._scratch.name))
        types = purchase_sessions(self.logs).select("session", "type")
        sessions = between(all_sessions(self.logs), self.start, self.end)
        sessions = sessions.join(types, "session", "left", maintain_order="left")
        replay = Replay(self.logs, "live", self.config.delivery_radius_km)
        self.batches = list(replay.batches(sessions, f"{data_set.name}: reading the window"))
        self.sessions = pl.concat(logged.sessions for logged in self.batches)
        # For each candidate: its row in `sessions`, its store, and how the user stands to it.
        self.session = owners(offsets_of(self.each(lambda logged: np.diff(logged.batch.slate_offsets))))
        self.store = self.each(lambda logged: logged.batch.store)
        self.purchased = self.each(lambda logged: logged.purchased)
        self.known = self.each(lambda logged: logged.known())

    def each(self, values: Callable[[LoggedBatch], np.ndarray]) -> np.ndarray:
        return np.concatenate([values(logged) for logged in self.batches])

    def measure(self, values: Callable[[Candidates], np.ndarray]) -> np.ndarray:
        """A value for each candidate, from what serving would have known."""
        return self.each(lambda b: values(Candidates(b.batch, b.market, np.zeros(len(b.batch.store)))))

    @cached_property
    def ids(self) -> pl.DataFrame:
        """Each candidate's KEYS."""
        store_ids = self.logs.stores.unique("store").sort("store")["store_id"]
        return pl.DataFrame([self.sessions["session_id"].gather(self.session), store_ids.gather(self.store)])

    def aligned(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows with KEYS, in the candidates' order."""
        return self.ids.join(rows, KEYS, "left", maintain_order="left")

    @cached_property
    def earlier_orders(self) -> pl.DataFrame:
        return self.logs.orders.filter(pl.col("time") < self.logs.clock.midnight(self.start))

    def ranks(self, scores: dict[str, np.ndarray]) -> pl.DataFrame:
        """A frame of ranks, as `evaluation.metrics` describes it, with `domain` and `new_store`.

        Its rows are the sessions whose purchase was in their slate. A store is new if it had no order before `start`.
        """
        count, columns = len(self.sessions), {}
        for name, values in scores.items():
            columns[name] = reciprocal_ranks(values, self.session, self.purchased, count)
            columns[f"{name}_untried"] = reciprocal_ranks(values, self.session, self.purchased, count, ~self.known)
        new_store = ~np.isin(self.sessions["purchased"], self.earlier_orders["store"].unique())
        ranks = self.sessions.select("user", "type", "domain").with_columns(new_store=new_store, **columns)
        return ranks.filter(np.bincount(self.session, self.purchased, count) > 0)


@lru_cache(maxsize=3)  # the two-stage peer learns from the window before the one that it scores
def window_of(data_set: DataSet, back: int) -> Window:
    return Window(data_set, back)

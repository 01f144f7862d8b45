"""Fourteen daily retrains of one simulated country: warm starts against training from scratch."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.cells import Row
from benchmarks.quality.recipes import last_logits
from uvr_core.config import resolve_config
from uvr_core.data.sessions import between, purchase_sessions
from uvr_core.evaluation.judge import ranks_of
from uvr_core.evaluation.metrics import changes, estimates
from uvr_core.features.replay import LoggedBatch, Replay
from uvr_core.registry.bundle import Bundle
from uvr_core.scorer import Scorer
from uvr_core.simulator.sizes import DEFAULT_END
from uvr_core.stages import classifier, rankers, slates
from uvr_core.stages.extract import Extract, extract
from uvr_core.terms import DOMAINS

DAYS, PERIOD = 14, 7

Score = Callable[[LoggedBatch], np.ndarray]


@dataclass
class _Arm:
    """One way to retrain, from day to day."""

    data: str
    folder: Path
    full_training_days: int
    seconds: list[float] = field(default_factory=list)
    _checkpoints: Path | None = None

    def train(self, day: date) -> Extract:
        config = resolve_config({"full_training_days": self.full_training_days}, "FIN")
        self._extract = extract(self.data, "FIN", day, config, self.folder / "extract")
        parent, self._checkpoints = self._checkpoints, self._new_folder()
        began = time.process_time()
        classifier.train(self._extract, self._checkpoints, None, parent if config.warm_starts else None)
        self.seconds.append(time.process_time() - began)
        return self._extract

    def classifier(self) -> Score:
        return last_logits(self._extract, self._checkpoints)

    def ranker(self) -> Score:
        rows, bundles = self._new_folder(), self._new_folder()
        slates.score_slates(self._extract, self._checkpoints, rows)
        rankers.train_rankers(self._extract, self._checkpoints, rows, bundles)
        scorers = [Scorer(Bundle.open(rankers.bundle_folder(bundles, domain))) for domain in DOMAINS]
        return lambda logged: scorers[logged.batch.domain[0]].score(logged.batch, logged.market).ranker

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))


def compare(data: str, days: int = DAYS) -> list[Row]:
    """Each day's models rank that day's test window. Rankers are fitted on the last day before each full training."""
    ranks: dict[str, list[pl.DataFrame]] = {"classifier": [], "ranker": []}
    with tempfile.TemporaryDirectory(prefix="uvr-bench-") as scratch:
        arms = {name: _Arm(data, Path(scratch, name), period) for name, period in (("warm", PERIOD), ("scratch", 1))}
        arms["warm"].train(DEFAULT_END - timedelta(days))  # so that the first day has a yesterday, as every day does
        for day in (DEFAULT_END - timedelta(back) for back in reversed(range(days))):
            warm, _ = (arm.train(day) for arm in arms.values())
            ranks["classifier"] += _test_ranks(warm, {name: arm.classifier() for name, arm in arms.items()})
            if (day - warm.schedule.full_training).days == PERIOD - 1:
                ranks["ranker"] += _test_ranks(warm, {name: arm.ranker() for name, arm in arms.items()})
    warm_seconds, scratch_seconds = (sum(arm.seconds[-days:]) for arm in arms.values())
    cost = {
        "benchmark": f"warm starts, classifier CPU seconds over {days} days",
        "warm": round(warm_seconds, 1),
        "from scratch": round(scratch_seconds, 1),
        "ratio": round(warm_seconds / scratch_seconds, 2),
    }
    return [cost, *(row for model, parts in ranks.items() if parts for row in _mrr_rows(model, pl.concat(parts)))]


def _test_ranks(run: Extract, scorers: dict[str, Score]) -> list[pl.DataFrame]:
    sessions = between(purchase_sessions(run.logs), run.windows.test_start, run.windows.end)
    batches = Replay(run.logs, "live", run.config.delivery_radius_km).batches(sessions, "ranking the test window")
    frames = (ranks_of(logged, {name: score(logged) for name, score in scorers.items()}) for logged in batches)
    # Intervals cluster by user, whose number changes from one day's extract to the next.
    return [frame.with_columns(user=run.logs.users["user_id"].gather(frame["user"]).hash()) for frame in frames]


def _mrr_rows(model: str, ranks: pl.DataFrame) -> list[Row]:
    warm, scratch = estimates(ranks, "warm"), estimates(ranks, "scratch")
    return [
        {
            "benchmark": "warm starts, MRR",
            "model": model,
            "type": segment,
            "warm": round(warm[segment].mrr, 4),
            "from scratch": round(scratch[segment].mrr, 4),
            "change": f"{change.relative:+.2%} ({change.low:+.2%} to {change.high:+.2%})",
        }
        for segment, change in changes(ranks, "warm", "scratch").items()
    ]

"""UVR as a contender: retrained once at the window's start, by the stages that the workflow runs."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cells import Skip
from benchmarks.quality.entries import Entry
from benchmarks.quality.window import Window
from uvr_core.data.logs import Logs
from uvr_core.data.windows import plan_windows
from uvr_core.features.replay import LoggedBatch
from uvr_core.registry.bundle import Bundle
from uvr_core.scorer import Scorer
from uvr_core.sequences.batch import SessionBatch
from uvr_core.sequences.ragged import offsets_of
from uvr_core.stages import classifier, extract, rankers, slates
from uvr_core.terms import DOMAINS, Domain


def retrained(settings: dict[str, Any], window: Window, seed: int) -> Entry:
    began = time.process_time()
    scorers = _train(settings, window, seed)
    return _entry(scorers, window, time.process_time() - began)


def siloed(window: Window, seed: int) -> Entry:
    """The default with a classifier for each domain. The ranker keeps its days and its cross-domain features."""
    data_set, began = window.data_set, time.process_time()
    with tempfile.TemporaryDirectory(prefix="uvr-bench-") as scratch:
        logs = extract.extract(data_set.data, data_set.country, window.start, window.config, Path(scratch)).logs
        planned = plan_windows(logs, window.config)
    days = {
        "train_days": (planned.validation_start - planned.train_start).days,
        "validation_days": (planned.test_start - planned.validation_start).days,
        "test_days": (planned.end - planned.test_start).days,
        "train_trials": 0,
        "holdout_trials": 0,
    }
    scorers: dict[Domain, Scorer] = {}
    for domain in planned.domains:
        scorers |= _train({"domains": [domain], "windows": days}, window, seed)
        _require_silo(scorers[domain], window)
    return _entry(scorers, window, time.process_time() - began)


def _train(settings: dict[str, Any], window: Window, seed: int) -> dict[Domain, Scorer]:
    data_set = window.data_set
    with tempfile.TemporaryDirectory(prefix="uvr-bench-") as scratch:
        logs, checkpoints, rows, bundles = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(4))
        config = data_set.config(settings | {"seed": seed})
        extracted = extract.extract(data_set.data, data_set.country, window.start, config, logs)
        classifier.train(extracted, checkpoints)
        slates.score_slates(extracted, checkpoints, rows)
        rankers.train_rankers(extracted, checkpoints, rows, bundles)
        return {
            domain: Scorer(Bundle.open(rankers.bundle_folder(bundles, domain))) for domain in extracted.windows.domains
        }


def _entry(scorers: dict[Domain, Scorer], window: Window, cpu_seconds: float) -> Entry:
    def both(logged: LoggedBatch) -> np.ndarray:
        scorer = scorers.get(DOMAINS[logged.batch.domain[0]])
        if not scorer:
            return np.full((len(logged.batch.store), 2), np.nan)
        scored = scorer.score(logged.batch, logged.market)
        return np.column_stack([scored.ranker, scored.logits])

    scores, logits = window.each(both).T
    return Entry(scores, cpu_seconds, logits, tuple(scorers))


def _require_silo(scorer: Scorer, window: Window) -> None:
    """A classifier that met the other domain's purchases only when scoring would lose for that, not for the silo."""
    logged = next(b for b in window.batches if DOMAINS[b.batch.domain[0]] == scorer.manifest.domain)
    logits = scorer.prepare(logged.market).logits
    if not np.allclose(logits(logged.batch), logits(_own_domain(logged, window.logs)), atol=1e-3, equal_nan=True):
        raise Skip("a classifier trained on one domain still reads the other's purchases when it scores")


def _own_domain(logged: LoggedBatch, logs: Logs) -> SessionBatch:
    batch = logged.batch
    own = logs.store_domains[batch.purchases.store] == batch.domain[0]
    return replace(batch, purchases=batch.purchases[own], purchase_offsets=offsets_of(own)[batch.purchase_offsets])

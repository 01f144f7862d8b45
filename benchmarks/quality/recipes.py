"""UVR as a contender: retrained once at the window's start, by the stages that the workflow runs."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cells import Skip
from benchmarks.quality.entries import Entry
from benchmarks.quality.window import Window
from uvr_core.classifier.checkpoint import checkpoint_folder
from uvr_core.classifier.scoring import Classifier
from uvr_core.data.logs import Logs
from uvr_core.data.windows import plan_windows
from uvr_core.features.replay import LoggedBatch
from uvr_core.registry.bundle import Bundle
from uvr_core.scorer import Scorer
from uvr_core.sequences.batch import SessionBatch
from uvr_core.sequences.ragged import offsets_of
from uvr_core.stages import classifier, extract, rankers, slates
from uvr_core.stages.lineage import checkpoint_keys
from uvr_core.terms import DOMAINS, Domain

# By a classifier's last key, its folder and the CPU seconds that it took. Rows that differ in the ranker share one.
_CLASSIFIERS: dict[str, tuple[tempfile.TemporaryDirectory[str], float]] = {}


def retrained(settings: dict[str, Any], window: Window, seed: int) -> Entry:
    return _entry(*_train(settings, window, seed), window)


def siloed(window: Window, seed: int) -> Entry:
    """The default with a classifier for each domain. The ranker keeps its days and its cross-domain features."""
    data_set, cpu_seconds = window.data_set, 0.0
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
        own, seconds = _train({"domains": [domain], "windows": days}, window, seed)
        scorers, cpu_seconds = scorers | own, cpu_seconds + sum(seconds.values())
        _require_silo(scorers[domain], window)
    return _entry(scorers, {"all": cpu_seconds}, window)


def classifier_alone(epochs: int, window: Window, seed: int) -> Entry:
    """The default's classifier, trained once for a few epochs, to time how soon it is as good as a peer."""
    narrowest = {"train_trials": 0, "holdout_trials": 0}
    settings = {"walk_forward_slices": 0, "windows": narrowest, "classifier": {"epochs": epochs}, "seed": seed}
    data_set = window.data_set
    with tempfile.TemporaryDirectory(prefix="uvr-bench-") as scratch:
        logs, checkpoints = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
        extracted = extract.extract(data_set.data, data_set.country, window.start, data_set.config(settings), logs)
        seconds = _timed(classifier.train, extracted, checkpoints)
        return Entry(window.each(last_logits(extracted, checkpoints)), seconds)


def last_logits(extracted: extract.Extract, checkpoints: Path) -> Callable[[LoggedBatch], np.ndarray]:
    """Scores by a run's last checkpoint alone."""
    model = Classifier.load(checkpoint_folder(checkpoints, len(extracted.classifier_cutoffs) - 1))
    return lambda logged: model.bind(logged.market.catalogue.table).logits(logged.batch)


def _train(settings: dict[str, Any], window: Window, seed: int) -> tuple[dict[Domain, Scorer], dict[str, float]]:
    """The scorers, and each stage's CPU seconds."""
    data_set, config = window.data_set, window.data_set.config(settings | {"seed": seed})
    with tempfile.TemporaryDirectory(prefix="uvr-bench-") as scratch:
        logs, rows, bundles = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(3))
        seconds = {"extract": _timed(extract.extract, data_set.data, data_set.country, window.start, config, logs)}
        extracted = extract.Extract(logs)
        if (key := checkpoint_keys(extracted)[-1]) not in _CLASSIFIERS:
            folder = tempfile.TemporaryDirectory(prefix="uvr-bench-")
            _CLASSIFIERS[key] = folder, _timed(classifier.train, extracted, Path(folder.name))
        checkpoints, seconds["classifier"] = Path(_CLASSIFIERS[key][0].name), _CLASSIFIERS[key][1]
        seconds["slates"] = _timed(slates.score_slates, extracted, checkpoints, rows)
        seconds["rankers"] = _timed(rankers.train_rankers, extracted, checkpoints, rows, bundles)
        folders = {domain: rankers.bundle_folder(bundles, domain) for domain in extracted.windows.domains}
        return {domain: Scorer(Bundle.open(folder)) for domain, folder in folders.items()}, seconds


def _timed(stage: Callable[..., object], *arguments: object) -> float:
    began = time.process_time()
    stage(*arguments)
    return time.process_time() - began


def _entry(scorers: dict[Domain, Scorer], stage_seconds: dict[str, float], window: Window) -> Entry:
    def both(logged: LoggedBatch) -> np.ndarray:
        scorer = scorers.get(DOMAINS[logged.batch.domain[0]])
        if not scorer:
            return np.full((len(logged.batch.store), 2), np.nan)
        scored = scorer.score(logged.batch, logged.market)
        return np.column_stack([scored.ranker, scored.logits])

    scores, logits = window.each(both).T
    return Entry(scores, sum(stage_seconds.values()), logits, tuple(scorers), stage_seconds=stage_seconds)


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

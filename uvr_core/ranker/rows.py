"""The candidates that a ranker learns from, as table rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from uvr_core.features.candidates import Candidates
from uvr_core.features.matrix import feature_matrix
from uvr_core.features.replay import LoggedBatch
from uvr_core.ranker.position import chance_seen
from uvr_core.ranker.settings import RankerSettings

# The columns that are not features.
OUTCOME_COLUMNS = ("session", "type", "purchased", "clicked", "known", "baseline")


def validation_rows(
    logged: LoggedBatch, logits: np.ndarray, features: Sequence[str], settings: RankerSettings
) -> pl.DataFrame:
    """Whole slates, as at inference."""
    everything = np.ones(len(logged.batch.store), dtype=bool)
    return _rows(logged, logits, features, everything, _position_offset(logged, settings))


def training_rows(
    logged: LoggedBatch, logits: np.ndarray, features: Sequence[str], settings: RankerSettings, rng: np.random.Generator
) -> pl.DataFrame:
    """The impressed stores, as in the paper, or a sample of each slate; with the purchase either way."""
    if logged.slates is not None and settings.training_rows == "impressed":
        keep, baseline = logged.slates["impressed"].to_numpy(), np.zeros(len(logged.slates))
    else:
        chance = inclusion_chance(Candidates(logged.batch, logged.market, logits), settings.negatives)
        keep, baseline = rng.random(len(chance)) < chance, _position_offset(logged, settings) - np.log(chance)
    return _rows(logged, logits, features, keep | logged.purchased, baseline)


def inclusion_chance(slates: Candidates, negatives: int) -> np.ndarray:
    """Every known store, and about `negatives` others: half drawn evenly, half by popularity over distance.

    It never looks at the outcome, so `-log(chance)` added to every row's score, the purchase's included, makes the
    softmax over the sample an unbiased stand-in for that over the slate.
    """
    orders, likely = feature_matrix(slates, ["orders", "popularity_over_distance"]).T
    size = np.diff(slates.batch.slate_offsets)[slates.session]
    chance = np.minimum(negatives * (1 / size + np.nan_to_num(likely)) / 2, 1)
    return np.where((orders > 0) | (size <= negatives), 1, chance)


def _position_offset(logged: LoggedBatch, settings: RankerSettings) -> np.ndarray:
    """Added to scores in training alone, it explains what position did, so that the ranker need not imitate it."""
    if logged.slates is None or settings.training_rows == "impressed" or not settings.position_correction:
        return np.zeros(len(logged.batch.store))
    return settings.position_correction * np.log(chance_seen(logged.slates))


def _rows(
    logged: LoggedBatch, logits: np.ndarray, features: Sequence[str], keep: np.ndarray, baseline: np.ndarray
) -> pl.DataFrame:
    # A purchase outside its slate has no row of its own, and adding one would give it away.
    rows = np.flatnonzero(keep & logged.in_slate[logged.batch.session])
    candidates = Candidates(logged.batch, logged.market, logits, rows)
    return pl.from_numpy(feature_matrix(candidates, features), list(features), orient="row").with_columns(
        *logged.sessions.select("session", "type")[candidates.session],
        purchased=logged.purchased[rows],
        clicked=np.zeros(len(rows), dtype=bool) if logged.slates is None else logged.slates["clicked"].gather(rows),
        known=logged.known(rows),
        baseline=baseline[rows].astype(np.float32),
    )

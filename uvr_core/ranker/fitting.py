"""Fits one domain's ranker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from catboost import CatBoost, Pool

from uvr_core.classifier.threads import threads_for
from uvr_core.ranker.base import EPOCHS, MAX_STEPS, BaseScore, fit_base
from uvr_core.ranker.labels import graded_labels, session_weights
from uvr_core.ranker.model import Ranker
from uvr_core.ranker.rows import OUTCOME_COLUMNS
from uvr_core.ranker.settings import RankerSettings
from uvr_core.sequences.ragged import offsets_of

IMPORTANCE_ROWS = 3000
_BORDERS = {"QuerySoftMax": 32, "YetiRankPairwise": 32, "PairLogit": 254}  # the last two are CatBoost's defaults


@dataclass(frozen=True)
class _AfterEachTree:
    advance: Callable[[float], None]

    def after_iteration(self, _info: object) -> bool:
        self.advance(1)
        return True


class RankerData:
    """Rows that are quantised once, for any number of fits that differ in neither loss nor labels.

    Fits stop early on `validation`, if it has rows. Each session's rows must be adjacent.
    """

    def __init__(self, train: pl.DataFrame, validation: pl.DataFrame, settings: RankerSettings, seed: int) -> None:
        self._seed = seed
        self._train = _Part(train, graded_labels(train, settings))
        self._train.pool.quantize(border_count=_BORDERS[settings.loss], random_seed=seed)
        # Validation counts purchases only: CatBoost's MRR would take a click for a hit.
        self._validation = _Part(validation, validation["purchased"].to_numpy()) if len(validation) else None

    def fit(self, settings: RankerSettings, advance: Callable[[float], None] = lambda _trees: None) -> Ranker:
        base = self._train.fit_base(settings, self._seed) if settings.base_width else None
        trees = CatBoost(_parameters(settings, self._seed)).fit(
            self._train.weighted(base, settings),
            eval_set=self._validation.weighted(base, settings) if self._validation else None,
            early_stopping_rounds=settings.patience,
            callbacks=[_AfterEachTree(advance)],
        )
        return Ranker(trees, base)


class _Part:
    """The training rows or the validation rows, as arrays for the base score and as a pool for the trees."""

    def __init__(self, rows: pl.DataFrame, labels: np.ndarray) -> None:
        self._outcomes, self._features, self._labels = rows.select(OUTCOME_COLUMNS), feature_values(rows), labels
        self.pool = Pool(
            self._features.view(),  # CatBoost makes its array read-only, which torch then warns of
            label=labels.astype(np.float32),
            group_id=rows["session"].to_numpy(),
            feature_names=rows.drop(OUTCOME_COLUMNS).columns,
        )

    def fit_base(self, settings: RankerSettings, seed: int) -> BaseScore:
        rows, width = self._outcomes, settings.base_width
        offsets = offsets_of(rows["session"].rle().struct.field("len").to_numpy())
        targets = self._labels * session_weights(rows, settings)
        with threads_for(self._features.size * width * EPOCHS / MAX_STEPS):
            return fit_base(self._features, offsets, targets, rows["baseline"].to_numpy(), width, seed)

    def weighted(self, base: BaseScore | None, settings: RankerSettings) -> Pool:
        """The pool, with these weights and this starting score in place of the last fit's."""
        self.pool.set_group_weight(session_weights(self._outcomes, settings))
        self.pool.set_baseline(self._outcomes["baseline"].to_numpy() + (base.predict(self._features) if base else 0))
        return self.pool


def fit_ranker(
    train: pl.DataFrame,
    validation: pl.DataFrame,
    settings: RankerSettings,
    seed: int,
    advance: Callable[[float], None] = lambda _trees: None,
) -> Ranker:
    return RankerData(train, validation, settings, seed).fit(settings, advance)


def validation_curve(ranker: Ranker) -> tuple[str, list[float]]:
    """The metric that stopped a newly fitted ranker, and its value after each tree."""
    metric = ranker.trees.get_param("eval_metric")
    curves = ranker.trees.get_evals_result().get("validation", {})
    return metric, next((curve for name, curve in curves.items() if name.startswith(metric)), [])


def feature_importance(ranker: Ranker, rows: pl.DataFrame) -> dict[str, float]:
    """How far each feature moves candidates apart within the latest sessions, in percent."""
    rows = rows.tail(IMPORTANCE_ROWS)
    parts = pl.from_numpy(ranker.contributions(feature_values(rows)), ranker.trees.feature_names_, orient="row")
    return spread_within(parts, rows["session"])


def spread_within(parts: pl.DataFrame, session: pl.Series) -> dict[str, float]:
    spread = parts.select((pl.all() - pl.all().mean().over(session)).abs().mean()).row(0, named=True)
    total = sum(spread.values()) or 1
    return {name: 100 * value / total for name, value in spread.items()}


def feature_values(rows: pl.DataFrame) -> np.ndarray:
    return rows.drop(OUTCOME_COLUMNS).to_numpy(order="fortran", writable=True)


def _parameters(settings: RankerSettings, seed: int) -> dict[str, Any]:
    by_loss: dict[str, dict[str, Any]] = {
        "QuerySoftMax": {
            "loss_function": "QuerySoftMax",
            "eval_metric": "QuerySoftMax",
            # CatBoost's own choice is a hundred gradient steps a tree.
            "leaf_estimation_method": "Newton",
            "leaf_estimation_iterations": 1,
            "rsm": 0.3,
            "bootstrap_type": "No",
            "score_function": "L2",
        },
        "YetiRankPairwise": {"loss_function": "YetiRankPairwise:mode=NDCG", "eval_metric": "MRR"},
        "PairLogit": {
            "loss_function": f"PairLogit:max_pairs={settings.max_pairs}" if settings.max_pairs else "PairLogit",
            "eval_metric": "MRR",
        },
    }
    return by_loss[settings.loss] | {
        "iterations": settings.trees,
        "depth": settings.depth,
        "learning_rate": settings.learning_rate,
        "l2_leaf_reg": settings.l2,
        "random_seed": seed,
        "allow_writing_files": False,
        "logging_level": "Silent",
    }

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


@dataclass(frozen=True)
class _AfterEachTree:
    advance: Callable[[float], None]

    def after_iteration(self, _info: object) -> bool:
        self.advance(1)
        return True


def fit_ranker(
    train: pl.DataFrame,
    validation: pl.DataFrame,
    settings: RankerSettings,
    seed: int,
    advance: Callable[[float], None] = lambda _trees: None,
) -> Ranker:
    """Stops early on `validation`, if it has rows. Each session's rows must be adjacent."""
    labels, base = graded_labels(train, settings), None
    if settings.base_width:
        offsets = offsets_of(train["session"].rle().struct.field("len").to_numpy())
        targets = labels * session_weights(train, settings)
        features, baseline = feature_values(train), train["baseline"].to_numpy()
        with threads_for(features.size * settings.base_width * EPOCHS / MAX_STEPS):
            base = fit_base(features, offsets, targets, baseline, settings.base_width, seed)
    # Validation counts purchases only: CatBoost's MRR would take a click for a hit.
    held_out = _pool(validation, validation["purchased"].to_numpy(), base, settings) if len(validation) else None
    trees = CatBoost(_parameters(settings, seed)).fit(
        _pool(train, labels, base, settings),
        eval_set=held_out,
        early_stopping_rounds=settings.patience,
        callbacks=[_AfterEachTree(advance)],
    )
    return Ranker(trees, base)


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
            "border_count": 32,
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


def _pool(rows: pl.DataFrame, labels: np.ndarray, base: BaseScore | None, settings: RankerSettings) -> Pool:
    features = feature_values(rows)
    baseline = rows["baseline"].to_numpy() + (base.predict(features) if base else 0)
    return Pool(
        features,
        label=labels.astype(np.float32),
        group_id=rows["session"].to_numpy(),
        group_weight=session_weights(rows, settings),
        baseline=baseline,
        feature_names=rows.drop(OUTCOME_COLUMNS).columns,
    )

"""Fits one domain's CatBoost ranker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from catboost import CatBoost, Pool

from uvr_core.ranker.labels import graded_labels, session_weights
from uvr_core.ranker.rows import OUTCOME_COLUMNS
from uvr_core.ranker.settings import RankerSettings


@dataclass(frozen=True)
class FittedRanker:
    model: CatBoost
    validation_metric: str
    validation_curve: list[float]
    importance: dict[str, float]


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
) -> FittedRanker:
    """Stops early on `validation`, if it has rows. Each session's rows must be adjacent."""
    parameters = _parameters(settings, seed)
    pool = _pool(train, graded_labels(train, settings), settings)
    # Validation counts purchases only: CatBoost's MRR would take a click for a hit.
    held_out = _pool(validation, validation["purchased"].to_numpy(), settings) if len(validation) else None
    model = CatBoost(parameters).fit(
        pool, eval_set=held_out, early_stopping_rounds=settings.patience, callbacks=[_AfterEachTree(advance)]
    )
    curves = model.get_evals_result().get("validation", {})
    metric = parameters["eval_metric"]
    importance = model.get_feature_importance(pool, type="PredictionValuesChange")
    return FittedRanker(
        model,
        metric,
        next((curve for name, curve in curves.items() if name.startswith(metric)), []),
        dict(zip(model.feature_names_, np.nan_to_num(importance).tolist(), strict=True)),
    )


def _parameters(settings: RankerSettings, seed: int) -> dict[str, Any]:
    by_loss: dict[str, dict[str, Any]] = {
        "QuerySoftMax": {
            "loss_function": "QuerySoftMax",
            "eval_metric": "QuerySoftMax",
            # CatBoost's own choice, a hundred gradient steps a tree, takes ten times as long.
            "leaf_estimation_method": "Newton",
            "leaf_estimation_iterations": 1,
            "rsm": settings.feature_share,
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


def _pool(rows: pl.DataFrame, labels: np.ndarray, settings: RankerSettings) -> Pool:
    features = rows.drop(OUTCOME_COLUMNS)
    return Pool(
        features.to_numpy(order="fortran", writable=True),
        label=labels.astype(np.float32),
        group_id=rows["session"].to_numpy(),
        group_weight=session_weights(rows, settings),
        baseline=rows["baseline"].to_numpy(writable=True),
        feature_names=features.columns,
    )

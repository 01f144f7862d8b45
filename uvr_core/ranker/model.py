"""A fitted ranker: CatBoost trees, on top of a base score unless the recipe has none."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from catboost import CatBoost, CatBoostError, Pool

from uvr_core.ranker.base import BaseScore
from uvr_core.ranker.splits import Splits

_BASE_KEY = "uvr_base_score"  # in the CatBoost file's metadata, so that the two parts cannot be separated


@dataclass(frozen=True)
class Ranker:
    trees: CatBoost
    base: BaseScore | None

    def predict(self, features: np.ndarray) -> np.ndarray:
        scores = self._splits.predict(features)
        return scores + self.base.predict(features) if self.base and len(features) else scores

    def contributions(self, features: np.ndarray, threads: int = -1) -> np.ndarray:
        """Each feature's part in each row's score, which is their sum plus a constant."""
        base = self.base.contributions(features) if self.base else 0
        # CatBoost makes the array that it is given read-only, which torch then warns of.
        shap = self.trees.get_feature_importance(
            Pool(features.view()), type="ShapValues", shap_calc_type="Approximate", thread_count=threads
        )
        return base + shap[:, :-1]

    def save(self, path: str) -> None:
        if self.base:
            self.trees.get_metadata()[_BASE_KEY] = self.base.to_json()
        self.trees.save_model(path)
        try:  # CatBoost ignores a failure to write the last block, and checksums would then vouch for the stump
            CatBoost().load_model(path)
        except CatBoostError:
            raise OSError(f"{path} was cut short as it was written, as on a full disk") from None

    @classmethod
    def load(cls, path: Path) -> Self:
        trees = CatBoost().load_model(str(path))
        base = trees.get_metadata().get(_BASE_KEY)
        return cls(trees, BaseScore.from_json(base) if base else None)

    @cached_property
    def _splits(self) -> Splits:
        return Splits.of(self.trees)

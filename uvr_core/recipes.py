"""Recipes: named sets of settings, which a user's own settings override."""

from typing import Any, Literal

from uvr_core.classifier.settings import PAPER_RECIPES

Recipe = Literal["default", "paper", "paper-v1", "paper-v2"]

# Section 4.4.2.
_PAPER_RANKER = {
    "loss": "YetiRankPairwise",
    "logit": "raw",
    "trial_weight": 2.0,
    "new_click_label": 0.3,
    "known_click_label": 0.1,
    "training_rows": "impressed",
    "refit": False,
    "base_width": 0,
    "trees": 500,
    "depth": 8,
    "learning_rate": 0.05,
    "l2": 3.0,
    "patience": 50,
}
_PAPER_V1_RANKER = _PAPER_RANKER | {
    "loss": "PairLogit",
    "trial_weight": 1.0,
    "new_click_label": 0.0,
    "known_click_label": 0.0,
}
_PAPER = {
    "walk_forward_slices": 0,
    "windows": {"max_train_days": 28},
    "ranker": _PAPER_RANKER,
}

RECIPES: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": _PAPER | {"classifier": PAPER_RECIPES["paper"]},
    "paper-v2": _PAPER | {"classifier": PAPER_RECIPES["paper-v2"], "domains": ["restaurant"]},
    "paper-v1": _PAPER
    | {"classifier": PAPER_RECIPES["paper-v1"], "domains": ["restaurant"], "ranker": _PAPER_V1_RANKER},
}

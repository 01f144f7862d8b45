"""The ranker's settings."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from uvr_core.settings import Settings


class RankerSettings(Settings):
    loss: Literal["QuerySoftMax", "YetiRankPairwise", "PairLogit"] = "QuerySoftMax"
    logit: Literal["normalised", "raw", "none"] = "normalised"

    trial_weight: PositiveFloat = 2.0
    cold_start_weight: PositiveFloat | None = None
    new_click_label: float = Field(0.0, ge=0, lt=1)
    known_click_label: float = Field(0.0, ge=0, lt=1)

    training_rows: Literal["sampled", "impressed"] = "sampled"
    negatives: PositiveInt = 40
    max_pairs: PositiveInt | None = None
    max_train_sessions: PositiveInt = 100_000
    max_validation_sessions: PositiveInt = 5_000

    trees: PositiveInt = 500
    depth: int = Field(6, ge=1, le=16)
    learning_rate: float = Field(0.08, gt=0, le=1)
    l2: NonNegativeFloat = 3.0
    feature_share: float = Field(0.3, gt=0, le=1)  # that each split may choose from, with QuerySoftMax
    patience: PositiveInt = 50

    @property
    def weight_of_cold_start(self) -> float:
        return self.cold_start_weight or self.trial_weight

"""The ranker's settings. docs/configuration.md describes each."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from uvr_core.settings import Settings


class RankerSettings(Settings):
    loss: Literal["QuerySoftMax", "YetiRankPairwise", "PairLogit"] = "QuerySoftMax"
    logit: Literal["normalised", "raw", "none"] = "normalised"

    trial_weight: PositiveFloat = 2.0
    cold_start_weight: PositiveFloat | None = None
    new_click_label: float = Field(default=0.0, ge=0, lt=1)
    known_click_label: float = Field(default=0.0, ge=0, lt=1)

    training_rows: Literal["sampled", "impressed"] = "sampled"
    position_correction: float = Field(default=0.0, ge=0, le=1)
    negatives: PositiveInt = 24
    max_pairs: PositiveInt | None = None
    max_train_sessions: PositiveInt = 100_000
    max_validation_sessions: PositiveInt = 5_000
    refit: bool = True

    base_width: int = Field(default=64, ge=0, le=1024)
    trees: PositiveInt = 200
    depth: int = Field(default=4, ge=1, le=16)
    learning_rate: float = Field(default=0.1, gt=0, le=1)
    l2: NonNegativeFloat = 3.0
    patience: PositiveInt = 15

    @property
    def weight_of_cold_start(self) -> float:
        return self.cold_start_weight or self.trial_weight

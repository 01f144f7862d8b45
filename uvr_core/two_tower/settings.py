"""The settings of the ranker for collections. docs/collections.md describes each."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from uvr_core.settings import Settings


class CollectionSettings(Settings):
    enabled: bool = False
    encoder: str = Field("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", min_length=1)

    filter_history: bool = True
    view_weight: float = Field(0.2, ge=0, le=1)
    pair_features: Literal["ranker", "distance"] = "ranker"
    signals: Literal["funnel", "orders"] = "funnel"

    held_out_users: float = Field(0.1, ge=0, lt=1)
    held_out_tags: tuple[str, ...] = ()
    max_sessions: PositiveInt = 50_000
    untagged_sessions: NonNegativeInt = 20_000
    negatives: PositiveInt = 32

    width: int = Field(32, ge=1, le=1024)
    epochs: PositiveInt = 6
    learning_rate: float = Field(0.01, gt=0, le=1)

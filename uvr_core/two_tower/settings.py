"""The settings of the ranker for collections. docs/collections.md describes each."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from uvr_core.settings import Settings


class CollectionSettings(Settings):
    enabled: bool = False
    encoder: str = Field(default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", min_length=1)

    filter_history: bool = True
    view_weight: float = Field(default=0.2, ge=0, le=1)
    pair_features: Literal["ranker", "distance"] = "ranker"
    signals: Literal["funnel", "orders"] = "funnel"
    side_tag_weight: float = Field(default=0.02, gt=0, le=1)
    specialist_first: bool = True
    trial_weight: PositiveFloat | None = None

    held_out_users: float = Field(default=0.0, ge=0, lt=1)
    held_out_tags: tuple[str, ...] = ()
    max_sessions: PositiveInt = 50_000
    negatives: PositiveInt = 32

    width: int = Field(default=32, ge=1, le=1024)
    epochs: PositiveInt = 4
    learning_rate: float = Field(default=0.01, gt=0, le=1)

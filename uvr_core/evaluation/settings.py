"""The gate's settings."""

from typing import Annotated

from pydantic import Field, PositiveInt

from uvr_core.settings import Settings


class GateSettings(Settings):
    min_trial_sessions: PositiveInt = 100
    # Relative losses of MRR that block. None switches a rule off.
    max_champion_loss: float | None = Field(default=0.05, ge=0, lt=1)
    max_anchor_loss: float | None = Field(default=0.15, ge=0, lt=1)
    # Features that the team knows to be honest, however much they look like a leak.
    trusted_features: tuple[Annotated[str, Field(pattern=r"^(stores|slates)\.")], ...] = ()

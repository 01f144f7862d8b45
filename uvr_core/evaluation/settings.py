"""The gate's settings."""

from pydantic import Field, PositiveInt

from uvr_core.settings import Settings


class GateSettings(Settings):
    min_trial_sessions: PositiveInt = 100
    # Relative losses of MRR that block. None switches a rule off.
    max_champion_loss: float | None = Field(default=0.05, ge=0, lt=1)
    max_anchor_loss: float | None = Field(default=0.15, ge=0, lt=1)

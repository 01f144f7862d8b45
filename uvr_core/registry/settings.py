"""How a daily fleet looks after itself. These settings shape no model, so changing them starts no new run."""

from pydantic import Field, PositiveInt

from uvr_core.settings import Settings


class OperationsSettings(Settings):
    # A scheduled run refuses a last day under this share of its weekday's usual volume. 0 switches the check off.
    min_volume_share: float = Field(default=0.6, ge=0, lt=1)
    alert_after_blocks: PositiveInt = 3
    keep_versions: PositiveInt = 14  # the newest, whatever the gate said of them
    keep_rollbacks: PositiveInt = 3  # former champions, however old
    slate_shards: int = Field(default=1, ge=1, le=64)  # pods that share out the days of slate scoring

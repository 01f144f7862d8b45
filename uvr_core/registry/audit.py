"""Who changed a model's champion, when and why: a tag on the registered model for each change."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from uvr_core.registry.tracking import MISSING, Tracking, unless

Action = Literal["promote", "force", "rollback", "release"]
_PREFIX = "audit."
GATE = "the gate"


class Entry(BaseModel):
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    action: Action
    by: str
    before: int | None
    after: int | None
    reason: str
    confirmed: bool = False  # if not, its process died and the change may not have happened

    @property
    def tag(self) -> str:
        return f"{_PREFIX}{self.time:%Y%m%dT%H%M%S.%f}"


def operator() -> str:
    """As the machine names them. MLflow does not vouch for it."""
    try:
        return os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


@contextmanager
def audited(tracking: Tracking, name: str, entry: Entry) -> Iterator[None]:
    """The entry is written first, so that no change can lack one, and confirmed once the block is done."""
    with tracking.reach() as client:
        client.set_registered_model_tag(name, entry.tag, entry.model_dump_json())
        yield
        client.set_registered_model_tag(name, entry.tag, entry.model_copy(update={"confirmed": True}).model_dump_json())


def trail(tracking: Tracking, name: str) -> list[Entry]:
    """Oldest first."""
    with tracking.reach() as client:
        model = unless(MISSING, lambda: client.get_registered_model(name))
    tags = model.tags if model else {}
    return [Entry.model_validate_json(tags[tag]) for tag in sorted(tags) if tag.startswith(_PREFIX)]


def forget_promotions(tracking: Tracking, name: str, pruned: set[int]) -> None:
    """The gate's entries go with their versions, whose runs still tell of them. People's entries stay."""
    with tracking.reach() as client:
        for entry in trail(tracking, name):
            if entry.by == GATE and entry.after in pruned:
                client.delete_registered_model_tag(name, entry.tag)

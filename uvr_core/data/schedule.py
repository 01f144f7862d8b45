"""When the classifier's checkpoints are cut. Days that share a full training share its cutoffs, and add their own."""

from collections.abc import Iterable
from datetime import date, timedelta

from pydantic import BaseModel

from uvr_core.config import Config
from uvr_core.data.digest import stable_key
from uvr_core.data.logs import Logs
from uvr_core.data.windows import Windows, plan_windows
from uvr_core.errors import DataError

# A country whose orders have grown by more since its full training is too young for that to be worth continuing.
MAX_NEW_SHARE = 0.2


class Schedule(BaseModel):
    full_training: date  # the as_of of the run that trains from scratch; the days after it continue its checkpoints
    cutoffs: list[date]  # the days before which each checkpoint stops learning


def plan_schedule(logs: Logs, config: Config, windows: Windows, distrusted: Iterable[date] | None) -> Schedule:
    """No day after a `distrusted` as_of continues from it, or from anything before it. None distrusts all.

    It never looks at which runs took place, so a day's model is the same whether or not it finds their checkpoints.
    """
    slices, today = config.walk_forward_slices, windows.end
    afresh = Schedule(full_training=today, cutoffs=windows.classifier_cutoffs(slices))
    if not config.warm_starts or distrusted is None:
        return afresh
    # Each country has its own phase, so that a fleet's full trainings spread over the period.
    due = today - timedelta((today.toordinal() + stable_key(logs.manifest.country)) % config.full_training_days)
    day = max([due, *(as_of + timedelta(1) for as_of in distrusted if as_of < today)])
    if day == today or logs.orders_before(day) < (1 - MAX_NEW_SHARE) * len(logs.orders):
        return afresh
    try:
        then = plan_windows(logs, config, day)
    except DataError:
        return afresh
    if windows.train_start < then.train_start:  # no checkpoint would predate the first training day
        return afresh
    inherited = [cutoff for cutoff in then.classifier_cutoffs(slices) if cutoff < windows.test_start]
    since = [then.test_start + timedelta(days) for days in range(1, (windows.test_start - then.test_start).days)]
    return Schedule(full_training=day, cutoffs=[*inherited, *since, windows.test_start])

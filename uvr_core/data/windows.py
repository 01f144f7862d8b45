"""The split of the latest days into the ranker's training, validation and test windows."""

from datetime import date, timedelta

import numpy as np
import polars as pl
from pydantic import BaseModel

from uvr_core.config import Config
from uvr_core.data.logs import Logs
from uvr_core.data.sessions import between, purchase_sessions
from uvr_core.errors import DataError
from uvr_core.terms import DOMAINS, NEW, Domain

# Training keeps out of this oldest share of the orders, from which the first classifier learns.
CLASSIFIER_SHARE = 0.25


class Windows(BaseModel):
    """Each window ends where the next begins."""

    train_start: date
    validation_start: date
    test_start: date
    end: date
    domains: list[Domain]  # those with purchases in the windows

    def classifier_cutoffs(self, slices: int) -> list[date]:
        """The days before which each classifier checkpoint stops learning."""
        if not slices:
            return [self.validation_start]
        days = (self.validation_start - self.train_start).days
        steps = {self.train_start + timedelta(days * step // slices) for step in range(slices + 1)}
        return sorted(steps | {self.test_start})


def plan_windows(logs: Logs, config: Config, as_of: date | None = None) -> Windows:
    """Counts back from `as_of`, widening each window until every domain has its trial sessions.

    An earlier `as_of` than the logs' own gives the windows that a run of that day had.
    """
    wanted, end = config.windows, as_of or logs.manifest.as_of
    sessions = purchase_sessions(logs).filter(pl.col("domain").is_in([DOMAINS.index(d) for d in config.domains]))
    sessions = between(sessions, date.min, end)
    if sessions.is_empty():
        raise DataError(f"{logs.manifest.country}: no {' or '.join(config.domains)} purchases before {end}")
    first_day = date.fromordinal(sessions["day"][0])
    lookback = timedelta(wanted.max_train_days + 2 * wanted.max_holdout_days)
    trials = between(sessions, end - lookback, end).filter(pl.col("type") == NEW)

    # Short logs keep at least half of their days for training.
    widest = min(wanted.max_holdout_days, (end - first_day).days // 4)
    # A domain that the gate blocks however wide the windows, such as a pilot, must not make the other's model stale.
    tested = between(trials, end - timedelta(widest), end).group_by("domain").len()
    if decidable := tested.filter(pl.col("len") >= config.gate.min_trial_sessions)["domain"].to_list():
        trials = trials.filter(pl.col("domain").is_in(decidable))
    test_start = _start(trials, end, wanted.holdout_trials, wanted.test_days, widest)
    validation_start = _start(trials, test_start, wanted.holdout_trials, wanted.validation_days, widest)
    reserved_until = logs.clock.day_of(logs.orders["time"][int(CLASSIFIER_SHARE * logs.orders_before(end))])
    widest = min(wanted.max_train_days, (validation_start - reserved_until).days)
    train_start = max(first_day, _start(trials, validation_start, wanted.train_trials, wanted.train_days, widest))

    if config.walk_forward_slices and reserved_until < validation_start:
        train_start = max(train_start, reserved_until)

    span = f"They run from {first_day} to {date.fromordinal(sessions['day'][-1])}, and as_of is {end}"
    if between(sessions, train_start, validation_start).is_empty():
        raise DataError(
            f"{logs.manifest.country}: no purchase sessions to train on before {validation_start}, where validation "
            f"begins. {span}: supply more days, or another as_of."
        )
    if between(sessions, test_start, end).is_empty():
        raise DataError(
            f"{logs.manifest.country}: no purchase sessions to test on from {test_start}. {span}: "
            "supply the latest days, or an earlier as_of."
        )
    present = between(sessions, train_start, end)["domain"].unique().sort()
    return Windows(
        train_start=train_start,
        validation_start=validation_start,
        test_start=test_start,
        end=end,
        domains=[DOMAINS[domain] for domain in present],
    )


def _start(trials: pl.DataFrame, end: date, enough: int, least_days: int, most_days: int) -> date:
    """The first day of the shortest window before `end` that holds `enough` trials of each domain."""
    days = least_days
    for (_domain,), own in trials.group_by("domain"):
        ages = np.sort(end.toordinal() - own["day"].to_numpy())
        ages = ages[ages > 0]
        needed = most_days if len(ages) < enough else ages[:enough].max(initial=0)
        days = max(days, min(int(needed), most_days))
    return end - timedelta(days)

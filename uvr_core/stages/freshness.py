"""What a scheduled run adds to extraction: its day comes from the clock, and the logs must have kept up with it."""

import math
from datetime import UTC, date, datetime, timedelta
from statistics import median

import numpy as np

from uvr_core.clock import SECOND, Clock
from uvr_core.data.logs import Logs
from uvr_core.errors import DataError

WEEKS = 4
SIGMAS = 3


def scheduled_as_of(kickoff: datetime, clock: Clock) -> date:
    """The local day of the kickoff, so that the run sees the last whole one. A time without a zone is UTC."""
    return clock.day_of(int(kickoff.replace(tzinfo=kickoff.tzinfo or UTC).timestamp()) * SECOND)


def require_fresh(logs: Logs, min_share: float) -> None:
    """Raises a DataError if any table's last day is far under the same weekday of the weeks before."""
    last_day = logs.manifest.as_of - timedelta(1)
    days: dict[str, tuple[np.ndarray, np.ndarray | None]] = {}  # each row's day and weight
    days["orders"] = logs.clock.calendar(logs.orders["time"].to_numpy()).day, None
    if logs.manifest.has_slates:
        days["sessions"] = logs.clock.calendar(logs.sessions["time"].to_numpy()).day, None
        days["purchases in slates"] = logs.funnel["day"].to_numpy(), logs.funnel["purchases"].to_numpy()
    problems = [
        f"{table}: {problem}"
        for table, (day, weight) in days.items()
        if min_share and (problem := shortfall(np.bincount(last_day.toordinal() - day, weight), min_share))
    ]
    if problems:
        raise DataError(
            f"{logs.manifest.country}'s logs for {last_day:%A %Y-%m-%d} look stale or half-delivered "
            f"({'; '.join(problems)}). If the day was that quiet, run it by hand with as_of {logs.manifest.as_of}."
        )


def shortfall(by_age: np.ndarray, min_share: float) -> str | None:
    """`by_age` counts rows by days before the last one. A dip that chance explains, in a small country, is none."""
    if not by_age[:7].any():
        return "none for a week or more"
    # Logs under a week old have no such weekday yet.
    earlier = by_age[7 : 7 * WEEKS + 1 : 7] if len(by_age) > 7 else by_age[1:]
    usual = median(earlier.tolist() or [0])
    if by_age[0] < min(min_share * usual, usual - SIGMAS * math.sqrt(usual)):
        return f"{by_age[0]:,.0f}, where {usual:,.0f} are usual"
    return None

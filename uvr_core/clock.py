"""Time. An instant is an int64 of microseconds since the Unix epoch; calendar fields are local."""

from dataclasses import dataclass
from datetime import date, datetime, time
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
# Every zone's offset is a whole number of quarter hours, so one look-up serves a quarter.
_QUARTER = 15 * MINUTE


class Calendar(NamedTuple):
    """Local calendar fields of some instants."""

    day: np.ndarray  # date.toordinal()
    week: np.ndarray  # ISO week, 1 to 53
    minute_of_week: np.ndarray  # from Monday 00:00


@dataclass(frozen=True)
class Clock:
    """Converts between instants and one country's calendar."""

    timezone: str

    def midnight(self, day: date) -> int:
        """The instant at which `day` begins."""
        return int(datetime.combine(day, time(), ZoneInfo(self.timezone)).timestamp()) * SECOND

    def day_of(self, instant: int) -> date:
        return datetime.fromtimestamp(instant // SECOND, ZoneInfo(self.timezone)).date()

    def today(self) -> date:
        return datetime.now(ZoneInfo(self.timezone)).date()

    def calendar_at(self, instant: int) -> tuple[int, int, int]:
        """The fields of a Calendar."""
        local = datetime.fromtimestamp(instant // SECOND, ZoneInfo(self.timezone))
        return local.toordinal(), local.isocalendar().week, local.weekday() * 1440 + local.hour * 60 + local.minute

    def calendar(self, instants: np.ndarray) -> Calendar:
        quarters, position = np.unique(instants // _QUARTER, return_inverse=True)
        fields = [self.calendar_at(start) for start in (quarters * _QUARTER).tolist()]
        day, week, minute = np.array(fields, dtype=np.int32).reshape(-1, 3)[position].T
        return Calendar(day, week.astype(np.int8), (minute + instants % _QUARTER // MINUTE).astype(np.int16))

    def midnights_before(self, instants: np.ndarray) -> np.ndarray:
        """The start of each instant's local day."""
        days, position = np.unique(self.calendar(instants).day, return_inverse=True)
        return np.array([self.midnight(date.fromordinal(day)) for day in days.tolist()], dtype=np.int64)[position]

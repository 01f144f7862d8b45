"""What users did, one array a field."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Columns:
    """Arrays of one length, indexed together."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})


@dataclass(frozen=True)
class Context(Columns):
    """When and where: all that is known of a purchase before it is made."""

    time: np.ndarray  # int64 instant
    week: np.ndarray  # local ISO week, 1 to 53
    minute_of_week: np.ndarray  # local, from Monday 00:00
    lat: np.ndarray
    lon: np.ndarray
    cell: np.ndarray  # int64 H3 id at resolution 8

    @property
    def hour(self) -> np.ndarray:
        return self.minute_of_week // 60 % 24

    @property
    def weekday(self) -> np.ndarray:
        return self.minute_of_week // 1440


@dataclass(frozen=True)
class Purchases(Context):
    store: np.ndarray  # see StoreTable
    basket_value: np.ndarray  # NaN where unknown


@dataclass(frozen=True)
class Clicks(Columns):
    time: np.ndarray
    store: np.ndarray


def parent_cells(cell: np.ndarray, resolution: int) -> np.ndarray:
    """The coarser H3 cells that hold `cell`: an id keeps its resolution in bits 52-55, then 3 bits a level."""
    unused_levels = (1 << 3 * (15 - resolution)) - 1
    return cell & ~(15 << 52) | resolution << 52 | unused_levels

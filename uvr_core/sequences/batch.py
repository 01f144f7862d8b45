"""The inputs that training and scoring share, whether they come from logs or from a live request."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uvr_core.sequences.events import Clicks, Columns, Context, Purchases
from uvr_core.sequences.ragged import owners

# How many of a user's latest purchases, and of their latest clicks, a model sees and the online store keeps.
MAX_PURCHASES = 500
MAX_CLICKS = 200


@dataclass(frozen=True)
class StoreTable(Columns):
    """The catalogue at one instant. Every `store` array holds row numbers of this table.

    Row numbers mean nothing outside a process: whatever is stored holds `store_id`. A number past the
    last row is a store that the catalogue lacks, and equal numbers are still the same store. A row whose
    store was not listed yet has NaN coordinates and an empty product line, and is treated the same way.
    """

    store_id: np.ndarray  # str objects
    domain: np.ndarray  # position in DOMAINS
    product_line: np.ndarray  # str objects, "" where unknown
    lat: np.ndarray
    lon: np.ndarray


@dataclass(frozen=True)
class SessionBatch:
    """Ranking requests, each with its user's past, oldest first, and its slate. It holds no outcome."""

    context: Context
    domain: np.ndarray
    purchases: Purchases
    purchase_offsets: np.ndarray
    clicks: Clicks
    click_offsets: np.ndarray
    store: np.ndarray  # the candidates, distinct within a slate
    slate_offsets: np.ndarray
    slate_columns: dict[str, np.ndarray]  # request-time features, a value for each candidate

    def __len__(self) -> int:
        return len(self.domain)

    @cached_property
    def session(self) -> np.ndarray:
        """For each candidate, the number of its session."""
        return owners(self.slate_offsets)


@dataclass(frozen=True)
class PurchaseLog:
    """Every purchase of a country, sorted by user and then time: what the classifier learns from."""

    purchases: Purchases
    user: np.ndarray
    purchase_type: np.ndarray  # position in PURCHASE_TYPES
    # Purchase `i` may see `purchases[history_start[i]:history_end[i]]`: all of its user's purchases strictly
    # before it, or before its day began when histories lag.
    history_start: np.ndarray
    history_end: np.ndarray

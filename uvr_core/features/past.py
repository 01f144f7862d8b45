"""The purchases behind a batch of sessions, each seen from its session."""

from functools import cached_property

import numpy as np

from uvr_core.clock import DAY
from uvr_core.geo import distance_km, unit_vectors
from uvr_core.sequences.batch import SessionBatch
from uvr_core.sequences.ragged import owners


class Past:
    """Arrays with a value for each past purchase, unless they say otherwise."""

    def __init__(self, batch: SessionBatch) -> None:
        self._batch = batch
        self.purchases = batch.purchases
        self.session = owners(batch.purchase_offsets)
        self.store = batch.purchases.store
        self.length = np.diff(batch.purchase_offsets)  # for each session
        self.age_days = (batch.context.time[self.session] - batch.purchases.time) / DAY
        self.orders_ago = batch.purchase_offsets[1:][self.session] - 1 - np.arange(len(self.session))

    @cached_property
    def places(self) -> np.ndarray:
        return unit_vectors(self.purchases.lat, self.purchases.lon)

    @cached_property
    def same_place(self) -> np.ndarray:
        """1 for a purchase that was delivered where the user is now, fading over a kilometre."""
        context = self._batch.context
        return np.exp(-distance_km(self.places, unit_vectors(context.lat, context.lon)[self.session]))

    @cached_property
    def same_hour(self) -> np.ndarray:
        """1 for a purchase at the session's time of day, fading over two hours."""
        minutes = (self.purchases.minute_of_week - self._batch.context.minute_of_week[self.session]) % 1440
        return np.exp(-np.square(np.minimum(minutes, 1440 - minutes) / 120))

    @cached_property
    def interest(self) -> np.ndarray:
        """How much each purchase says of today's taste. A session's sum to 1."""
        weight = 1 / np.sqrt(1 + self.age_days / 30)
        return weight / self.total(weight)[self.session]

    @cached_property
    def is_trial(self) -> np.ndarray:
        flags = np.zeros(len(self.store), dtype=bool)
        flags[self._visits[0]] = True
        return flags

    def stores(self, emphasis: np.ndarray | float = 1.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each session's distinct stores: session, store, and the summed interest times emphasis of its purchases."""
        first, visit = self._visits
        return self.session[first], self.store[first], np.bincount(visit, self.interest * emphasis, len(first))

    @cached_property
    def trials(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `stores`, but each of a session's stores weighs the same: what the user explores, not what they repeat."""
        session, store, _ = self.stores()
        return session, store, 1 / np.bincount(session)[session]

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each session, the sum over its purchases."""
        return np.bincount(self.session, values, len(self.length))

    def mean(self, values: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
        """For each session, the mean over its purchases that have a value, or NaN."""
        weight = np.where(np.isnan(values), 0, weight)
        return self.total(np.where(weight > 0, values, 0) * weight) / self.total(weight)

    def latest(self, values: np.ndarray, count: int) -> np.ndarray:
        """For each session, a row with the values of its last `count` purchases, newest first, padded with NaN."""
        table = np.full((len(self.length), count, *values.shape[1:]), np.nan)
        recent = self.orders_ago < count
        table[self.session[recent], self.orders_ago[recent]] = values[recent]
        return table

    @cached_property
    def _visits(self) -> tuple[np.ndarray, np.ndarray]:
        _, first, visit = np.unique(self.session << 32 | self.store, return_index=True, return_inverse=True)
        return first, visit

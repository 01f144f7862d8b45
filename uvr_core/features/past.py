"""The purchases behind a batch of sessions, each seen from its session."""

from functools import cached_property

import numpy as np

from uvr_core.clock import DAY
from uvr_core.features.loops import first_positions
from uvr_core.geo import distance_km, unit_vectors
from uvr_core.sequences.batch import SessionBatch
from uvr_core.sequences.ragged import owners


class Past:
    """Arrays with a value for each past purchase, unless they say otherwise."""

    def __init__(self, batch: SessionBatch) -> None:
        self._batch = batch
        self.purchases = batch.purchases
        self.session = owners(batch.purchase_offsets)
        self.store = batch.purchases.store.astype(np.int32)
        self.length = batch.purchase_offsets[1:] - batch.purchase_offsets[:-1]  # for each session
        self.age_days = (batch.context.time[self.session] - batch.purchases.time) / DAY
        self.orders_ago = batch.purchase_offsets[1:][self.session] - 1 - np.arange(len(self.session))

    @cached_property
    def here(self) -> np.ndarray:
        """Each session's own place."""
        return unit_vectors(self._batch.context.lat, self._batch.context.lon)

    @cached_property
    def places(self) -> np.ndarray:
        return unit_vectors(self.purchases.lat, self.purchases.lon)

    @cached_property
    def same_place(self) -> np.ndarray:
        """1 for a purchase that was delivered where the user is now, fading over a kilometre."""
        return np.exp(-distance_km(self.places, self.here.take(self.session, axis=0)))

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
        return self._first_visit == np.arange(len(self.store))

    @cached_property
    def mean_basket(self) -> np.ndarray:
        """For each session."""
        return self.mean(self.purchases.basket_value)

    @cached_property
    def freshness(self) -> np.ndarray:
        """1 for the last purchase, and a fifth less for each before it."""
        return np.exp(np.log(0.8) * self.orders_ago)

    def stores(self, emphasis: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each session's distinct stores: session, store, and the summed interest times emphasis of its purchases."""
        first, session, store = self._visits
        weight = self.interest if emphasis is None else self.interest * emphasis
        # bincount gives integers when there is nothing to count.
        return session, store, np.bincount(self._first_visit, weight).take(first).astype(np.float64, copy=False)

    @cached_property
    def trials(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `stores`, but each of a session's stores weighs the same: what the user explores, not what they repeat."""
        _, session, store = self._visits
        return session, store, 1 / np.bincount(session)[session]

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each session, the sum over its purchases."""
        return np.bincount(self.session, values, len(self.length))

    def mean(self, values: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
        """For each session, the mean over its purchases that have a value, or NaN."""
        weight = np.where(np.isnan(values), 0, weight)
        return self.total(np.where(weight > 0, values, 0) * weight) / self.total(weight)

    @cached_property
    def _first_visit(self) -> np.ndarray:
        """The position of the session's first purchase from the same store."""
        return first_positions(self.session, self.store, self.session, self.store)

    @cached_property
    def _visits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (first,) = self.is_trial.nonzero()
        return first, self.session.take(first), self.store.take(first)

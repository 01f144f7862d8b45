"""The ranker that the simulated marketplace runs. It knows the listings and past orders, and nothing hidden."""

import numpy as np

from uvr_core.clock import DAY
from uvr_core.simulator.catalogue import DAYPARTS, daypart_of
from uvr_core.simulator.offers import NO_TAG, Offers
from uvr_core.simulator.stores import Stores

_STORE_DAYS, _USER_DAYS = 21, 45  # in which an order's weight fades to 1/e


class ProductionRanker:
    """A linear blend of reorders, tag affinity, popularity at this time of day, distance, price and rating."""

    def __init__(self, stores: Stores, users: int, rng: np.random.Generator) -> None:
        self.stores, self.rng = stores, rng
        self.tags = (stores.menu > 0).astype(np.float32)
        self.tags /= self.tags.sum(axis=1, keepdims=True)
        self.sales = np.zeros((DAYPARTS, stores.count), dtype=np.float32)
        self.popularity = np.zeros_like(self.sales)
        self.orders = np.zeros((users, stores.count), dtype=np.float32)  # as of the user's last order
        self.last_order = np.zeros(users, dtype=np.int64)

    def begin_day(self) -> None:
        """The nightly job: store statistics are a day old, while a user's own orders count at once."""
        self.sales *= np.exp(-1 / _STORE_DAYS)
        self.popularity = np.log(1 + self.sales + 0.1 * self.sales.sum(axis=0))

    def scores(self, offers: Offers) -> np.ndarray:
        stores, visits = self.stores, offers.visits
        orders = self._faded_orders(visits.user, visits.time)
        by_tag = orders @ self.tags
        affinity = (by_tag / (1 + by_tag.sum(axis=1, keepdims=True))) @ self.tags.T
        # A collection puts the stores that list its tag first above those that sell it on the side.
        on_topic = (offers.tag[:, None] == NO_TAG) | (offers.tag[:, None] == stores.main_tag)
        return (
            on_topic * (1.5 + 1.5 * (orders > 0) + 1.5 * np.log1p(orders) + 3 * affinity)
            + 0.6 * self.popularity[daypart_of(visits.minute_of_week)]
            - 0.35 * offers.distance_km
            - 0.1 * offers.delivery_price
            + (0.5 * stores.stars(offers.day) + 1.5 * stores.novelty(offers.day)).astype(np.float32)
            + 0.25 * self.rng.standard_normal(orders.shape, dtype=np.float32)  # exploration
        )

    def record(self, offers: Offers, purchased: np.ndarray) -> None:
        bought = purchased.any(axis=1)
        visits = offers.visits[bought]
        self.orders[visits.user] = self._faded_orders(visits.user, visits.time) + purchased[bought]
        self.last_order[visits.user] = visits.time
        session, store = np.nonzero(purchased)
        np.add.at(self.sales, (daypart_of(offers.visits.minute_of_week[session]), store), 1)

    def _faded_orders(self, user: np.ndarray, time: np.ndarray) -> np.ndarray:
        days = ((time - self.last_order[user]) / DAY).astype(np.float32)
        return self.orders[user] * np.exp(-days / _USER_DAYS)[:, None]

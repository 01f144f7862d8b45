"""The ranker that the simulated marketplace runs. It knows listings, orders and clicks, and nothing hidden."""

import numpy as np

from uvr_core.clock import DAY
from uvr_core.simulator.catalogue import DAYPARTS, catalogue, daypart_of
from uvr_core.simulator.choice import Reactions
from uvr_core.simulator.offers import NO_TAG, Offers
from uvr_core.simulator.people import Visits
from uvr_core.simulator.stores import REVISION_DAYS, Stores

_STORE_DAYS, _ORDER_DAYS, _CLICK_DAYS = 21, 30, 10  # in which an event's weight fades to 1/e
_KNOWN_BONUS = np.array([0.2, 0.35], dtype=np.float32)  # by domain


class ProductionRanker:
    """A hand-weighted blend of reorders, recent views, tag affinity, popularity by time of day and the listing."""

    def __init__(self, stores: Stores, users: int, rng: np.random.Generator) -> None:
        self.stores, self.rng = stores, rng
        self.tags = (stores.menu > 0).astype(np.float32)
        self.tags /= self.tags.sum(axis=1, keepdims=True)
        self.sales = np.zeros((DAYPARTS, stores.count), dtype=np.float32)
        self.popularity = np.zeros_like(self.sales)
        # By user, as of their last session.
        self.orders = np.zeros((users, stores.count), dtype=np.float32)
        self.views = np.zeros_like(self.orders)  # clicks that led to no order
        self.lifetime_orders = np.zeros(users, dtype=np.float32)
        self.last_session = np.zeros(users, dtype=np.int64)

    def begin_day(self) -> None:
        """The nightly job: store statistics are a day old, while a user's own events count at once."""
        self.sales *= np.exp(-1 / _STORE_DAYS)
        self.popularity = np.log(1 + self.sales + 0.1 * self.sales.sum(axis=0))

    def scores(self, offers: Offers) -> np.ndarray:
        stores, visits = self.stores, offers.visits
        orders, views = self._faded(visits)
        known = orders > 0
        lifetime = self.lifetime_orders[visits.user, None]
        reorder_rate = (1 + lifetime - known.sum(axis=1, keepdims=True, dtype=np.float32)) / (2 + lifetime)
        by_tag = orders @ self.tags
        affinity = (by_tag / (1 + by_tag.sum(axis=1, keepdims=True))) @ self.tags.T
        # A collection favours the stores whose first tag it gathers over those that sell it on the side.
        on_topic = (offers.tag[:, None] == NO_TAG) | (catalogue().gathers[offers.tag][:, stores.main_tag] > 0)
        reorder = _KNOWN_BONUS[stores.domain] * known + (1.2 + 0.8 * reorder_rate) * np.log1p(orders)
        personal = reorder + 1.2 * views + 2 * affinity
        listing = 0.7 * stores.stars(offers.day) + 0.2 * stores.breadth[offers.day // REVISION_DAYS]
        return (
            on_topic * (1.5 + personal)
            + 0.55 * self.popularity[daypart_of(visits.minute_of_week)]
            - 0.35 * offers.distance_km
            - 0.15 * offers.delivery_price
            + (listing + 1.5 * stores.novelty(offers.day)).astype(np.float32)
            + 0.1 * self.rng.standard_normal(orders.shape, dtype=np.float32)  # exploration
        )

    def record(self, visits: Visits, reactions: Reactions) -> None:
        orders, views = self._faded(visits)
        self.orders[visits.user] = orders + reactions.purchased
        self.views[visits.user] = np.where(reactions.clicked, ~reactions.purchased, views)
        self.lifetime_orders[visits.user] += reactions.purchased.sum(axis=1)
        self.last_session[visits.user] = visits.time
        session, store = np.nonzero(reactions.purchased)
        np.add.at(self.sales, (daypart_of(visits.minute_of_week[session]), store), 1)

    def _faded(self, visits: Visits) -> tuple[np.ndarray, np.ndarray]:
        """The users' orders and views, weighted by age."""
        days = ((visits.time - self.last_session[visits.user]) / DAY).astype(np.float32)[:, None]
        return (
            self.orders[visits.user] * np.exp(-days / _ORDER_DAYS),
            self.views[visits.user] * np.exp(-days / _CLICK_DAYS),
        )

"""A city's users: their lasting traits, and when and where they open the app."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from uvr_core.clock import MINUTE
from uvr_core.simulator.city import DISTRICTS, City
from uvr_core.simulator.stores import LAST_ORDER_MINUTES

_ORDERS_A_SESSION = 0.76  # as it comes out; used only to aim at a size's number of orders
_MIN_GAP = 30 * MINUTE  # between one user's sessions, so that each sees the orders of the last
_BY_WEEKDAY = np.array([0.85, 0.85, 0.9, 0.95, 1.2, 1.2, 1.05])
# Rush hours by domain, as (hour, spread in hours, weight).
_RUSHES = (((9, 1.2, 0.06), (12.2, 1, 0.28), (15, 1.5, 0.1), (18.7, 1.5, 0.5), (22.5, 1.5, 0.06)),
           ((10.5, 1.8, 0.3), (14, 2, 0.25), (18, 2, 0.4), (22, 1.5, 0.05)))  # fmt: skip


@dataclass(frozen=True)
class Visits:
    """Some sessions of one day."""

    user: np.ndarray
    time: np.ndarray
    minute_of_week: np.ndarray
    domain: np.ndarray
    address: np.ndarray  # latitude and longitude
    at_work: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


class People:
    """Arrays by user."""

    def __init__(self, city: City, rng: np.random.Generator) -> None:
        self.city = city
        size = city.size
        self.count = count = round(size.users * city.share)
        self.district = rng.integers(DISTRICTS, size=count)
        self.home = city.addresses(self.district, 0.6, rng)
        self.work = city.addresses(np.minimum(rng.geometric(0.4, count), DISTRICTS) - 1, 0.5, rng)
        self.commutes = rng.random(count) < 0.55
        self.retail_share = rng.beta(4 * size.retail_share, 4 * (1 - size.retail_share), count)
        self.logged = rng.random(count) < size.logged_users

        self.loyalty = rng.beta(3, 3, count)  # 0 always wants something new, and 1 the usual
        self.patience = rng.lognormal(np.log(8), 0.5, count)  # the scale of how far they scroll
        self.thrift = rng.lognormal(0, 0.5, count)
        self.haste = rng.lognormal(0, 0.35, count)

        # Half were users before the logs begin. Many of those who join later soon leave.
        newcomer = rng.random(count) < 0.5
        self.joins = np.where(newcomer, rng.integers(size.days, size=count), -1)
        fickle = newcomer & (rng.random(count) < 0.35)
        self.leaves = self.joins + 1 + np.ceil(rng.exponential(np.where(fickle, 10, 400)))
        active_days = np.minimum(self.leaves, size.days) - np.maximum(self.joins, 0)
        activity = np.minimum(rng.lognormal(0, 0.9, count), 10)
        sessions = size.orders * city.share / _ORDERS_A_SESSION - newcomer.sum()
        self.sessions_a_day = activity * sessions / (activity @ active_days)

    def visits(self, day: int, unsatisfied: np.ndarray, rng: np.random.Generator) -> list[Visits]:
        """The day's sessions in waves: everyone's first, then everyone's second, and so on."""
        city = self.city
        # The last orders of the day are placed before it ends.
        minutes = np.arange(city.midnight(day), city.midnight(day + 1) - LAST_ORDER_MINUTES * MINUTE, MINUTE)
        minutes_of_week = city.clock.calendar(minutes).minute_of_week
        weekday = minutes_of_week[0] // 1440

        # Those who last left empty-handed come back sooner.
        rate = self.sessions_a_day * _BY_WEEKDAY[weekday] * np.where(unsatisfied, 1.5, 0.9)
        counts = rng.poisson(rate * ((self.joins <= day) & (day < self.leaves))) + (self.joins == day)
        user = np.repeat(np.arange(self.count), counts)
        domain = (rng.random(len(user)) < self.retail_share[user]).astype(np.int8)
        hours = minutes_of_week % 1440 / 60
        minute = np.choose(domain, [rng.choice(len(minutes), len(user), p=_demand(hours, of)) for of in _RUSHES])
        office_hours = (weekday < 5) & (hours[minute] >= 8) & (hours[minute] < 17)
        at_work = office_hours & self.commutes[user] & (rng.random(len(user)) < np.where(domain, 0.3, 0.8))
        address = np.where(at_work[:, None], self.work[user], self.home[user])
        away = rng.random(len(user)) < 0.04
        address[away] = city.addresses(rng.integers(DISTRICTS, size=away.sum()), 0.6, rng)
        time = minutes[minute] + rng.integers(MINUTE, size=len(user))
        visits = Visits(user, time, minutes_of_week[minute], domain, address, at_work & ~away)

        visits = visits[np.lexsort((time, user))]
        visits = visits[(np.diff(visits.user, prepend=-1) > 0) | (np.diff(visits.time, prepend=0) >= _MIN_GAP)]
        wave = np.arange(len(visits.user)) - np.searchsorted(visits.user, visits.user)
        return [visits[wave == number] for number in np.unique(wave)]


def _demand(hours: np.ndarray, rushes: tuple[tuple[float, float, float], ...]) -> np.ndarray:
    """The chance that a session begins at each of these times of day."""
    hour, spread, weight = np.array(rushes).T
    apart = (hours[:, None] - hour + 12) % 24 - 12
    density = np.exp(-0.5 * (apart / spread) ** 2) @ (weight / spread)
    return density / density.sum()

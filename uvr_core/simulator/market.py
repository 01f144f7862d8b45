"""One city's marketplace, run a day at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np

from uvr_core.simulator.choice import Reactions, Wishes, best_first, react
from uvr_core.simulator.city import found_city
from uvr_core.simulator.minds import Minds
from uvr_core.simulator.offers import Offers, make_offers
from uvr_core.simulator.people import People
from uvr_core.simulator.production import ProductionRanker
from uvr_core.simulator.sizes import Size
from uvr_core.simulator.stores import Stores

Ranker = Callable[[Offers], np.ndarray]
"""Gives a finite score to each store (column) in each session (row). The highest is shown first."""


@dataclass(frozen=True)
class Wave:
    """Sessions of different users, and what came of them."""

    offers: Offers
    wishes: Wishes
    order: np.ndarray
    reactions: Reactions


class Market:
    def __init__(self, country: str, size: Size, city_number: int, seed: int, end: date) -> None:
        self.rng = np.random.default_rng([seed, city_number, *country.encode()])
        # A stream for each part, so that a change of ranker leaves the others' draws alone where it can.
        world, minds, production, self.arrivals, self.choices = self.rng.spawn(5)
        self.city = found_city(country, size, city_number, end, world)
        self.stores = Stores(self.city, world)
        self.people = People(self.city, world)
        self.minds = Minds(self.people, self.stores, minds)
        self.production = ProductionRanker(self.stores, self.people.count, production)

    def run_day(self, day: int, ranker: Ranker | None = None) -> Iterator[Wave]:
        """Days run in order, from 0. Users react to `ranker`, which is the production ranker unless given."""
        self.production.begin_day()
        for visits in self.people.visits(day, self.minds.unsatisfied, self.arrivals):
            appetite = self.minds.arrive(visits)
            offers = make_offers(self.stores, day, visits, self.minds.wanted_tags(appetite))
            wishes = self.minds.wishes(offers, appetite)
            order = best_first((ranker or self.production.scores)(offers), offers.listed)
            reactions = react(wishes, order, self.choices)
            self.minds.remember(offers, reactions)
            self.production.record(visits, reactions)
            yield Wave(offers, wishes, order, reactions)

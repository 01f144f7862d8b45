"""What users want and remember. No ranker sees any of it."""

import numpy as np

from uvr_core.clock import DAY
from uvr_core.simulator.catalogue import catalogue, daypart_of
from uvr_core.simulator.choice import Reactions, Wishes
from uvr_core.simulator.city import DISTRICTS
from uvr_core.simulator.draws import draw_columns, drifted
from uvr_core.simulator.offers import NO_TAG, Offers
from uvr_core.simulator.people import People, Visits
from uvr_core.simulator.stores import REVISION_DAYS, STYLES, Stores

# Days in which each of these fades to 1/e.
_TASTE_DAYS, _HABIT_DAYS, _CURIOSITY_DAYS, _CRAVING_DAYS, _LAST_MEAL_DAYS = 240, 60, 7, 5, 5
_COLLECTION_SESSIONS = 0.15


def _tags_in_view(collection: np.ndarray) -> np.ndarray:
    """For each session, 1 for the tags that its slate is about."""
    return np.where(collection[:, None] == NO_TAG, 1, catalogue().gathers[collection])


class Minds:
    """Arrays by user, brought up to date whenever the user opens the app."""

    def __init__(self, people: People, stores: Stores, rng: np.random.Generator) -> None:
        self.people, self.stores, self.rng = people, stores, rng
        traits, tags = catalogue().traits.shape
        # A taste is traits that span both domains, a liking for each tag, and one for each style of store.
        self._taste_parts = [traits, traits + tags]
        self.local_taste = rng.normal(0, 0.4, (DISTRICTS, traits + tags + STYLES))
        self.taste = rng.standard_normal((people.count, traits + tags + STYLES))
        self.craving = np.full(people.count, NO_TAG)
        self.last_meal = np.zeros((people.count, tags), dtype=np.float32)
        self.last_visit = np.full(people.count, people.city.midnight(0))
        self.unsatisfied = np.zeros(people.count, dtype=bool)

        pairs = people.count, stores.count
        self.tried = np.zeros(pairs, dtype=bool)
        self.verdict = np.zeros(pairs, dtype=np.float32)  # how much they liked a store that they tried
        self.habit = np.zeros(pairs, dtype=np.float32)
        self.curiosity = np.zeros(pairs, dtype=np.float32)  # about stores that they looked at and passed over

    def arrive(self, visits: Visits) -> np.ndarray:
        """Lets the time since the last visit pass, and returns each session's appetite for each tag."""
        known, rng, user = catalogue(), self.rng, visits.user
        days = ((visits.time - self.last_visit[user]) / DAY).astype(np.float32)[:, None]
        self.last_visit[user] = visits.time
        self.taste[user] = drifted(self.taste[user], np.exp(-days / _TASTE_DAYS), rng)
        self.habit[user] *= np.exp(-days / _HABIT_DAYS)
        self.curiosity[user] *= np.exp(-days / _CURIOSITY_DAYS)
        self.last_meal[user] *= np.exp(-days / _LAST_MEAL_DAYS)

        traits, likings, _ = self._tastes(user)
        # People tire of what they just had, and lean to what tends to follow it.
        after_last = self.last_meal[user] @ known.follows - 0.7 * self.last_meal[user]
        appetite = np.exp(0.7 * traits @ known.traits + 0.6 * likings + after_last) * known.share**0.3
        appetite *= known.hours[daypart_of(visits.minute_of_week)] * (known.domain == visits.domain[:, None])

        # A craving outlasts a session that did not satisfy it.
        craving = self.craving[user]
        lasts = (craving != NO_TAG) & (rng.random(len(user)) < np.exp(-days[:, 0] / _CRAVING_DAYS))
        fresh = np.where(rng.random(len(user)) < 0.5, draw_columns(appetite, rng), NO_TAG)
        self.craving[user] = craving = np.where(lasts, craving, fresh)
        return appetite * np.where(np.arange(len(known.tags)) == craving[:, None], 5, 1)

    def wanted_tags(self, appetite: np.ndarray) -> np.ndarray:
        """The collection that each session opens, or NO_TAG."""
        opens_one = self.rng.random(len(appetite)) < _COLLECTION_SESSIONS
        return np.where(opens_one, draw_columns(appetite @ catalogue().gathers.T, self.rng), NO_TAG)

    def wishes(self, offers: Offers, appetite: np.ndarray) -> Wishes:
        people, stores, user = self.people, self.stores, offers.visits.user
        loyalty, thrift, haste = (
            trait[user, None].astype(np.float32) for trait in (people.loyalty, people.thrift, people.haste)
        )
        # In a collection only its tags count, and a habit only as far as the store is about them.
        appetite = (appetite * _tags_in_view(offers.tag)).astype(np.float32)
        relevance = np.where(offers.tag[:, None] == NO_TAG, 1, stores.relevance[offers.tag])

        tried = self.tried[user]
        utility = self._first_impression(offers.day) + 0.35 * self._tastes(user)[2].astype(np.float32) @ stores.style.T
        utility -= 0.35 * haste * np.where(offers.visits.at_work[:, None], np.float32(1.5), 1) * offers.distance_km
        utility -= 0.15 * thrift * offers.delivery_price
        utility -= 0.6 * np.log(thrift) * (stores.price_level - 2).astype(np.float32)
        utility += relevance * (self.verdict[user] + 1.4 * loyalty * np.log1p(self.habit[user]))
        utility += 0.7 * self.curiosity[user]
        weight = offers.listed * (appetite @ stores.menu.T) * np.exp(utility)
        share = weight / np.maximum(weight.sum(axis=1, keepdims=True), 1e-30)

        # People come for a store that they know, have lately looked at, or have heard of.
        heard_of = (0.03 * np.exp(stores.fame)).astype(np.float32)
        in_mind = share * np.maximum(tried * relevance, heard_of + 0.3 * self.curiosity[user])
        sought = 0.7 * loyalty * in_mind / (in_mind.sum(axis=1, keepdims=True) + 0.15)
        # Some sessions are hungry, and some idle.
        hunger = self.rng.lognormal(np.log(5), 1, (len(user), 1)).astype(np.float32)
        return Wishes(hunger * share, sought, people.patience[user].astype(np.float32))

    def remember(self, offers: Offers, reactions: Reactions) -> None:
        stores, users = self.stores, offers.visits.user
        session, store = np.nonzero(reactions.clicked)
        self.curiosity[users[session], store] = ~reactions.purchased[session, store]
        self.unsatisfied[users] = ~reactions.purchased.any(axis=1)

        session, store = np.nonzero(reactions.purchased)
        user = users[session]
        experience = 0.5 * stores.quality[offers.day // REVISION_DAYS, store] + self.rng.normal(0, 0.9, len(user))
        # The first order makes an opinion, and later ones only move it.
        self.verdict[user, store] += np.where(self.tried[user, store], 0.2, 1) * (
            experience - self.verdict[user, store]
        )
        self.tried[user, store] = True
        self.habit[user, store] += 1
        bought = (stores.menu[store] * _tags_in_view(offers.tag[session])).argmax(axis=1)
        self.last_meal[user] = np.eye(self.last_meal.shape[1])[bought]
        self.craving[user[self.craving[user] == bought]] = NO_TAG

    def _tastes(self, user: np.ndarray) -> list[np.ndarray]:
        return np.split(self.taste[user] + self.local_taste[self.people.district[user]], self._taste_parts, axis=1)

    def _first_impression(self, day: int) -> np.ndarray:
        """The part of each store's utility that everyone agrees on."""
        stores, revision = self.stores, day // REVISION_DAYS
        word_of_mouth = stores.fame + 0.2 * stores.quality[revision]
        shown = 0.8 * stores.stars(day) + 0.3 * stores.breadth[revision] + 0.5 * stores.novelty(day)
        return (word_of_mouth + shown).astype(np.float32)

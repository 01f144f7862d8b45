"""Candidates in their sessions, with the operations from which features are built."""

from functools import cached_property

import numpy as np

from uvr_core.features.links import Links
from uvr_core.features.market import Market
from uvr_core.features.past import Past
from uvr_core.geo import EARTH_RADIUS_KM, distance_km, unit_vectors
from uvr_core.sequences.batch import SessionBatch
from uvr_core.sequences.ragged import reduce_lists

NEARBY_PURCHASES = 16


class Candidates:
    """Some `rows` of a batch's slates, or all. Features that compare candidates always see the whole slate.

    Memory grows with sessions times stores, so callers keep batches small.
    """

    def __init__(self, batch: SessionBatch, market: Market, logits: np.ndarray, rows: np.ndarray | None = None) -> None:
        self.batch = batch
        self.market = market
        self.slate_logits = logits
        self.rows = slice(None) if rows is None else rows
        self.session = batch.session[self.rows]
        self.store = batch.store[self.rows]
        self.listing = self.listing_of(self.store)
        self.past = Past(batch)
        self._reached: dict[tuple[str, bytes, bytes], tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.store)

    def listing_of(self, store: np.ndarray) -> np.ndarray:
        """The row in the market's arrays: unknown stores share the last."""
        return np.minimum(store, len(self.market.catalogue), dtype=np.intp)

    def statistic(self, name: str) -> np.ndarray:
        return self.market.statistics.stores[name].take(self.listing, axis=0)

    # Geography

    @cached_property
    def here(self) -> np.ndarray:
        """Each session's place."""
        return unit_vectors(self.batch.context.lat, self.batch.context.lon)

    @cached_property
    def slate_km(self) -> np.ndarray:
        """The delivery distance of every candidate of the whole slates."""
        stores = self.market.catalogue.places.take(self.listing_of(self.batch.store), axis=0)
        return distance_km(stores, self.here.take(self.batch.session, axis=0))

    @cached_property
    def km(self) -> np.ndarray:
        return self.slate_km[self.rows]

    @cached_property
    def past_store_places(self) -> np.ndarray:
        return self.market.catalogue.places.take(self.listing_of(self.past.store), axis=0)

    @cached_property
    def squared_km_to_past_stores(self) -> np.ndarray:
        return self.squared_km_to(self.past_store_places)

    def squared_km_to(self, past_places: np.ndarray) -> np.ndarray:
        """A column for each candidate: its squared distances to a place of each of the latest purchases, or NaN."""
        # Measured from the session's place, float32 is exact to the metre.
        past = (self.past.latest(past_places, NEARBY_PURCHASES) - self.here[:, None]) * EARTH_RADIUS_KM
        gaps = past.T.astype(np.float32).take(self.session, axis=2)
        gaps -= self._km_from_here[:, None]
        gaps *= gaps
        return gaps[0] + gaps[1] + gaps[2]

    @cached_property
    def _km_from_here(self) -> np.ndarray:
        """A row for each axis."""
        own = self.market.catalogue.places.take(self.listing, axis=0) - self.here.take(self.session, axis=0)
        return (own * EARTH_RADIUS_KM).T.astype(np.float32, order="C")

    # Sums over events that concern a candidate

    def total(self, session: np.ndarray, store: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """For each candidate, the summed weight of the events with its session and store."""
        return self._total_by_row(self._rows_of(session, store), weight)

    def bought(self, weight: np.ndarray | None = None) -> np.ndarray:
        """For each candidate, the summed weight of the user's purchases from it."""
        return self._total_by_row(self._past_rows, weight)

    def least_bought(self, values: np.ndarray) -> np.ndarray:
        """For each candidate, the least value among the user's purchases from it, or NaN."""
        least = np.full(len(self) + 1, np.nan)
        np.fmin.at(least, self._past_rows, values)
        return least[:-1]

    @cached_property
    def orders(self) -> np.ndarray:
        return self.bought()

    def linked(self, links: str, session: np.ndarray, source: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """For each candidate, the summed strength of its links from its session's weighted sources."""
        key = links, session.tobytes(), source.tobytes()  # features often differ in their weights alone
        if key not in self._reached:
            origin, store, strength = self.market.statistics.links[links].follow(source)
            rows = self._rows_of(session.take(origin), store)
            among = np.flatnonzero(rows < len(self))
            self._reached[key] = origin.take(among), rows.take(among), strength.take(among)
        origin, rows, strength = self._reached[key]
        return self._total_by_row(rows, strength * weight.take(origin))

    def affinity(
        self, trait: str, session: np.ndarray, store: np.ndarray, weight: np.ndarray, worth: np.ndarray | None = None
    ) -> np.ndarray:
        """For each candidate, the mean over its traits of the weight that the given stores put on that trait."""
        links: Links = self.market.catalogue.traits[trait]
        count, row, own, share = self._own_traits[trait]
        origin, liked, _ = links.follow(store)
        strength = weight[origin] if worth is None else weight[origin] * worth.take(liked)
        profiles = np.bincount(session[origin] * count + liked, strength, len(self.batch) * count)
        return np.bincount(row, profiles[own] * share, len(self))

    # Comparisons within the whole slate. They take a value for each of its candidates.

    def slate_rank(self, values: np.ndarray) -> np.ndarray:
        """How many of the slate have a smaller value."""
        # Flipping the magnitude of negative floats makes their bits sort as the floats do.
        bits = np.where(np.isnan(values), np.inf, values).astype(np.float32).view(np.int32)
        keys = (self.batch.session << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF))
        return np.sort(keys).searchsorted(keys[self.rows]) - self.batch.slate_offsets[self.session]

    def slate_share(self, values: np.ndarray) -> np.ndarray:
        totals = np.bincount(self.batch.session, np.where(np.isnan(values), 0, values), len(self.batch))
        return values[self.rows] / totals[self.session]

    def slate_max(self, values: np.ndarray) -> np.ndarray:
        """For each session."""
        return reduce_lists(np.fmax, values, self.batch.slate_offsets, np.nan)

    @cached_property
    def _own_traits(self) -> dict[str, tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """By trait: how many there are, and for each that a candidate has, its row, place in the profiles and share."""
        traits = {}
        for trait, links in self.market.catalogue.traits.items():
            count = int(links.target.max(initial=0)) + 1
            row, own, share = links.follow(self.listing)
            traits[trait] = count, row, self.session[row] * count + own, share.astype(np.float64)
        return traits

    @cached_property
    def _row_of(self) -> np.ndarray:
        """By session and store, the candidate's row, or one past the last."""
        mentioned = (self.batch.store, self.past.store, self.batch.clicks.store)
        stores = max(len(self.market.catalogue), *(store.max(initial=0) for store in mentioned)) + 1
        table = np.full((len(self.batch), stores), len(self), dtype=np.int32)
        table[self.session, self.store] = np.arange(len(self))
        return table

    def _rows_of(self, session: np.ndarray, store: np.ndarray) -> np.ndarray:
        return self._row_of.take(session * self._row_of.shape[1] + store)

    @cached_property
    def _past_rows(self) -> np.ndarray:
        return self._rows_of(self.past.session, self.past.store).astype(np.intp)

    def _total_by_row(self, rows: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        return np.bincount(rows, weight, len(self) + 1)[:-1]

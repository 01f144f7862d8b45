"""Candidates in their sessions, with the operations from which features are built."""

from functools import cached_property

import numpy as np

from uvr_core.features.loops import first_positions, nearness, overlaps
from uvr_core.features.market import Market
from uvr_core.features.past import Past
from uvr_core.geo import distance_km
from uvr_core.sequences.batch import SessionBatch
from uvr_core.sequences.ragged import reduce_lists


class Candidates:
    """Some `rows` of a batch's slates, or all. Features that compare candidates always see the whole slate.

    Rows ascend, and so do the sessions of any events that are passed in.
    """

    def __init__(self, batch: SessionBatch, market: Market, logits: np.ndarray, rows: np.ndarray | None = None) -> None:
        self.batch = batch
        self.market = market
        self.slate_logits = logits
        self.rows = slice(None) if rows is None else rows
        self.session = batch.session[self.rows]
        self.store = batch.store[self.rows].astype(np.int32)
        self.listing = self.listing_of(self.store)
        self.past = Past(batch)
        self._trait_spans: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.store)

    def listing_of(self, store: np.ndarray) -> np.ndarray:
        """The row in the market's arrays: unknown stores share the last."""
        return np.minimum(store, len(self.market.catalogue), dtype=np.intp)

    def statistic(self, name: str) -> np.ndarray:
        return self.market.statistics.stores[name].take(self.listing, axis=0)

    # Geography

    @cached_property
    def places(self) -> np.ndarray:
        return self.market.catalogue.places.take(self.listing, axis=0)

    @cached_property
    def here(self) -> np.ndarray:
        """For each candidate, its session's place."""
        return self.past.here.take(self.session, axis=0)

    @cached_property
    def slate_km(self) -> np.ndarray:
        """The delivery distance of every candidate of the whole slates."""
        stores = self.market.catalogue.places.take(self.listing_of(self.batch.store), axis=0)
        return distance_km(stores, self.past.here.take(self.batch.session, axis=0))

    @cached_property
    def km(self) -> np.ndarray:
        return self.slate_km[self.rows]

    @cached_property
    def past_store_places(self) -> np.ndarray:
        return self.market.catalogue.places.take(self.listing_of(self.past.store), axis=0)

    @cached_property
    def nearness_to_past_stores(self) -> np.ndarray:
        return self.nearness_to(self.past_store_places)

    def nearness_to(self, past_places: np.ndarray) -> np.ndarray:
        """Rows of the km to the last of the latest purchases' places, the km to the nearest, and closeness to all."""
        return nearness(past_places, self.batch.purchase_offsets, self.session, self.places)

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
        table = self.market.statistics.links[links]
        spread = session, weight, *table.spans(source), table.target, table.weight
        return overlaps(*spread, self.session, *self._links_to_itself, len(self.market.catalogue) + 1)

    def affinity(
        self, trait: str, session: np.ndarray, store: np.ndarray, weight: np.ndarray, worth: np.ndarray | None = None
    ) -> np.ndarray:
        """For each candidate, the mean over its traits of the weight that the given stores put on that trait."""
        links = self.market.catalogue.traits[trait]
        if trait not in self._trait_spans:
            self._trait_spans[trait] = links.spans(self.listing)
        strength = links.ones if worth is None else worth.astype(np.float32).take(links.target)
        spread = session, weight, *links.spans(store), links.target, strength
        own = *self._trait_spans[trait], links.target, links.weight
        return overlaps(*spread, self.session, *own, links.target_count)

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
    def _links_to_itself(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        offsets = np.arange(len(self) + 1)
        return offsets[:-1], offsets[1:], self.listing.astype(np.int32), np.ones(len(self), dtype=np.float32)

    def _rows_of(self, session: np.ndarray, store: np.ndarray) -> np.ndarray:
        """The row of the candidate with each session and store, or one past the last."""
        return first_positions(session, store.astype(np.int32), self.session, self.store)

    @cached_property
    def _past_rows(self) -> np.ndarray:
        return self._rows_of(self.past.session, self.past.store)

    def _total_by_row(self, rows: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        return np.bincount(rows, weight, len(self) + 1)[:-1]

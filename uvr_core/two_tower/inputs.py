"""What the towers and the heads read, the same in training and in serving."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from uvr_core.clock import DAY
from uvr_core.config import Config
from uvr_core.data.logs import Manifest
from uvr_core.features.candidates import Candidates
from uvr_core.features.definitions import CLASSIFIER
from uvr_core.features.loops import first_positions
from uvr_core.features.market import Market
from uvr_core.features.matrix import STORE_PREFIX, feature_matrix, feature_names
from uvr_core.sequences.ragged import owners
from uvr_core.sequences.vocabulary import UNKNOWN, Vocabulary
from uvr_core.two_tower.aboutness import TAG_FEATURES, Aboutness
from uvr_core.two_tower.lexicon import Lexicon
from uvr_core.two_tower.tags import CollectionBatch

PERFORMANCE = (
    *("share_2d", "share_10d", "trial_share", "retention", "reorder_rate"),
    *("conversion_rate", "click_rate", "mean_basket", "days_since_first_order"),
)
SESSION_WIDTH = 10
VIEW_HALF_LIFE_DAYS = 14


class Layout(BaseModel):
    """What a model reads. Bundles store it."""

    store_columns: list[str]
    pair_features: list[str]
    filter_history: bool

    @classmethod
    def of(cls, manifest: Manifest, config: Config) -> "Layout":
        usable, settings = feature_names(manifest, config), config.collections
        pairs = [name for name in usable if name not in CLASSIFIER]
        return cls(
            store_columns=[name.removeprefix(STORE_PREFIX) for name in usable if name.startswith(STORE_PREFIX)],
            pair_features=[*pairs, *TAG_FEATURES] if settings.pair_features == "ranker" else ["distance_km"],
            filter_history=settings.filter_history,
        )


class Stores(NamedTuple):
    """The store tower's inputs, a row for each store."""

    text: np.ndarray
    numbers: np.ndarray
    code: np.ndarray


class Bag(NamedTuple):
    """Weighted stores, a list for each session."""

    store: np.ndarray
    weight: np.ndarray
    offsets: np.ndarray


@dataclass(frozen=True)
class Requests:
    """Each `store` is a row of some `Stores`."""

    tag: np.ndarray  # a text vector for each session
    session: np.ndarray  # user and session features
    ordered: Bag
    viewed: Bag
    candidates: Bag  # a weight is how many of the collection a sampled candidate stands for
    pairs: np.ndarray  # a row of features for each candidate
    # For each candidate too, whether the user has never ordered there, and what the tag is to the store.
    is_untried: np.ndarray
    is_main: np.ndarray
    is_side: np.ndarray


class Shelf:
    """One market, laid out for the towers. Like the market's arrays, `stores` ends with a row for an unknown store."""

    def __init__(self, market: Market, layout: Layout, lexicon: Lexicon, vocabulary: Vocabulary) -> None:
        self.market, self._layout = market, layout
        catalogue, about = market.catalogue, Aboutness(market.catalogue, lexicon)
        self._members, self._tags = about.members, _with_zero_row(about.tag_vectors)
        self._fit = np.pad(about.features, ((0, 0), (0, 1)), constant_values=np.nan)
        self._shared = [name for name in layout.pair_features if name not in TAG_FEATURES]
        self._own = [TAG_FEATURES.index(name) for name in layout.pair_features if name in TAG_FEATURES]

        numbers = [market.statistics.stores[name] for name in PERFORMANCE]
        numbers += [catalogue.numbers[name] for name in layout.store_columns]
        self.stores = Stores(
            _with_zero_row(about.store_vectors),
            _with_zero_row(_percentiles(np.stack(numbers, axis=1)[:-1], catalogue.numbers["lat"][:-1])),
            np.append(vocabulary.codes(catalogue.table.store_id), UNKNOWN),
        )

    def requests(self, batch: CollectionBatch, rows: np.ndarray | None = None) -> Requests:
        """For the candidates of `rows`, or all."""
        candidates = Candidates(batch, self.market, np.empty(0), rows)
        pairs_of, past = self._members.finder(batch.tag), candidates.past

        def bag(session: np.ndarray, store: np.ndarray, weight: np.ndarray, prior: float) -> Bag:
            if self._layout.filter_history:
                kept = pairs_of(session, store) >= 0
                session, store, weight = session[kept], store[kept], weight[kept]
            weight = weight / (np.bincount(session, weight, len(batch))[session] + prior)
            return _bag(session, candidates.listing_of(store), weight, len(batch))

        ordered = bag(*past.stores(), prior=0)
        viewer, clicks = owners(batch.click_offsets), batch.clicks
        rejected = first_positions(viewer, clicks.store, past.session, past.store) == len(past.store)
        fading = np.exp2((clicks.time - batch.context.time[viewer]) / DAY / VIEW_HALF_LIFE_DAYS)
        viewed = bag(viewer[rejected], clicks.store[rejected], fading[rejected], prior=1)

        hour, stores_tried = batch.context.minute_of_week % 1440 * (np.pi / 720), np.diff(ordered.offsets)
        session = (
            *(np.sin(hour), np.cos(hour), np.sin(2 * hour), np.cos(2 * hour), batch.context.weekday >= 5),
            *(np.log1p(past.length) / 2, past.total(past.is_trial) / (past.length + 1)),
            *(stores_tried == 0, np.log1p(stores_tried), np.log1p(np.diff(batch.slate_offsets)) / 2 - 1),
        )
        fit = self._fit.take(pairs_of(candidates.session, candidates.store), axis=1)
        return Requests(
            self._tags[self._members.numbers(batch.tag)],
            np.array(session, dtype=np.float32).T,
            ordered,
            viewed,
            _bag(candidates.session, candidates.listing, np.ones(len(candidates), np.float32), len(batch)),
            np.concatenate([feature_matrix(candidates, self._shared).T, fit[self._own]]).T,
            is_untried=candidates.orders == 0,
            is_main=fit[TAG_FEATURES.index("tag_is_main")] == 1,
            is_side=fit[TAG_FEATURES.index("tag_is_side")] == 1,
        )


def _bag(session: np.ndarray, store: np.ndarray, weight: np.ndarray, sessions: int) -> Bag:
    return Bag(np.asarray(store, np.int64), np.asarray(weight, np.float32), session.searchsorted(range(sessions + 1)))


def _percentiles(values: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Each column's ranks among the listed stores, from -1 to 1, or 0. Growth does not move them."""
    frame = pl.from_numpy(np.where(np.isnan(lat)[:, None], np.nan, values), orient="row").fill_nan(None)
    return frame.select(((pl.all().rank() * 2.0 - 1) / pl.all().count() - 1).fill_null(0)).to_numpy()


def _with_zero_row(values: np.ndarray) -> np.ndarray:
    return np.pad(values.astype(np.float32), ((0, 1), (0, 0)))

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
from uvr_core.features.market import Market
from uvr_core.features.matrix import STORE_PREFIX, feature_matrix, feature_names
from uvr_core.sequences.ragged import offsets_of, owners
from uvr_core.sequences.vocabulary import UNKNOWN, Vocabulary
from uvr_core.two_tower.lexicon import Lexicon, unit
from uvr_core.two_tower.tags import CollectionBatch, Members

PERFORMANCE = (
    *("share_2d", "share_10d", "trial_share", "retention", "reorder_rate"),
    *("conversion_rate", "click_rate", "mean_basket", "days_since_first_order"),
)
TAG_FEATURES = ("tag_similarity", "tag_similarity_gap", "tag_position", "tag_share")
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


class Shelf:
    """One market, laid out for the towers. Like the market's arrays, `stores` ends with a row for an unknown store."""

    def __init__(self, market: Market, layout: Layout, lexicon: Lexicon, vocabulary: Vocabulary) -> None:
        self.market, self._layout = market, layout
        catalogue, members = market.catalogue, Members(market.catalogue)
        self._members = members
        # A tag that is newer than the model means what its stores have in common, and a new store what its tags do.
        text, tags = lexicon.of_stores(catalogue.frame), lexicon.of_tags(members.names)
        tags = _filled(tags, members.tag, text[members.store] * members.share[:, None] ** 2)
        text = _filled(text, members.store, tags[members.tag])
        self._tags = _with_zero_row(tags)

        similarity = np.einsum("ij,ij->i", text[members.store], tags[members.tag])
        best = np.full(len(catalogue), -1.0)
        np.maximum.at(best, members.store, similarity)
        fit = similarity, similarity - best[members.store], members.position, members.share
        self._fit = dict(zip(TAG_FEATURES, (np.append(values, np.nan) for values in fit), strict=True))

        numbers = [market.statistics.stores[name] for name in PERFORMANCE]
        numbers += [catalogue.numbers[name] for name in layout.store_columns]
        self.stores = Stores(
            _with_zero_row(text),
            _with_zero_row(_percentiles(np.stack(numbers, axis=1)[:-1], catalogue.numbers["lat"][:-1])),
            np.append(vocabulary.codes(catalogue.table.store_id), UNKNOWN),
        )

    def requests(self, batch: CollectionBatch, rows: np.ndarray | None = None) -> Requests:
        """For the candidates of `rows`, or all."""
        candidates = Candidates(batch, self.market, np.empty(0), rows)
        tag, past = self._members.numbers(batch.tag), candidates.past

        def bag(session: np.ndarray, store: np.ndarray, weight: np.ndarray, prior: float) -> Bag:
            if self._layout.filter_history:
                kept = self._members.pair(tag[session], store) >= 0
                session, store, weight = session[kept], store[kept], weight[kept]
            weight = weight / (np.bincount(session, weight, len(batch))[session] + prior)
            return _bag(session, candidates.listing_of(store), weight, len(batch))

        ordered = bag(*past.stores(), prior=0)
        viewer, clicks = owners(batch.click_offsets), batch.clicks
        rejected = ~np.isin(viewer << 32 | clicks.store, past.session << 32 | past.store)
        fading = np.exp2((clicks.time - batch.context.time[viewer]) / DAY / VIEW_HALF_LIFE_DAYS)
        viewed = bag(viewer[rejected], clicks.store[rejected], fading[rejected], prior=1)

        hour, stores_tried = batch.context.minute_of_week % 1440 * (np.pi / 720), np.diff(ordered.offsets)
        session = (
            *(np.sin(hour), np.cos(hour), np.sin(2 * hour), np.cos(2 * hour), batch.context.weekday >= 5),
            *(np.log1p(past.length) / 2, past.total(past.is_trial) / (past.length + 1)),
            *(stores_tried == 0, np.log1p(stores_tried), np.log1p(np.diff(batch.slate_offsets)) / 2 - 1),
        )
        names, pair = self._layout.pair_features, self._members.pair(tag[candidates.session], candidates.store)
        shared = feature_matrix(candidates, [name for name in names if name not in self._fit])
        return Requests(
            self._tags[tag],
            np.array(session, dtype=np.float32).T,
            ordered,
            viewed,
            _bag(candidates.session, candidates.listing, np.ones(len(candidates)), len(batch)),
            np.vstack([shared.T, *(self._fit[name][pair] for name in names if name in self._fit)], dtype=np.float32).T,
        )


def _bag(session: np.ndarray, store: np.ndarray, weight: np.ndarray, sessions: int) -> Bag:
    return Bag(store.astype(np.int64), weight.astype(np.float32), offsets_of(np.bincount(session, minlength=sessions)))


def _filled(vectors: np.ndarray, owner: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Each zero vector replaced by the direction of its parts' sum."""
    unknown = np.count_nonzero(vectors, axis=1) == 0
    sums = np.zeros_like(vectors)
    np.add.at(sums, owner[unknown[owner]], parts[unknown[owner]])
    return vectors + unit(sums)


def _percentiles(values: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Each column's ranks among the listed stores, from -1 to 1, or 0. Growth does not move them."""
    frame = pl.from_numpy(np.where(np.isnan(lat)[:, None], np.nan, values), orient="row").fill_nan(None)
    return frame.select(((pl.all().rank() * 2.0 - 1) / pl.all().count() - 1).fill_null(0)).to_numpy()


def _with_zero_row(values: np.ndarray) -> np.ndarray:
    return np.pad(values.astype(np.float32), ((0, 1), (0, 0)))

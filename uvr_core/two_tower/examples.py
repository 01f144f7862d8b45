"""The training set: sampled candidates of many days, with what became of each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import polars as pl

from uvr_core.features.candidates import Candidates
from uvr_core.features.market import Market
from uvr_core.features.replay import LoggedBatch
from uvr_core.ranker.rows import inclusion_chance
from uvr_core.sequences.ragged import offsets_of, ranges
from uvr_core.two_tower.inputs import Bag, Requests, Shelf, Stores
from uvr_core.two_tower.model import FUNNEL
from uvr_core.two_tower.tags import CollectionBatch

_BAGS = ("ordered", "viewed", "candidates")
_BY_CANDIDATE = ("pairs", "is_untried", "is_main", "is_side")


@dataclass(frozen=True)
class Examples:
    stores: Stores  # a row for each day and store that the requests mention
    requests: Requests
    labels: np.ndarray  # for each candidate and step of FUNNEL: 1, 0, or NaN where the step is not logged

    def __len__(self) -> int:
        return len(self.requests.tag)

    def take(self, sessions: np.ndarray) -> "Examples":
        """These sessions, with only the stores that they mention."""
        whole, bags = self.requests, {}
        for name in _BAGS:
            store, weight, offsets = getattr(whole, name)
            rows, offsets = ranges(offsets[sessions], offsets[sessions + 1])
            bags[name] = Bag(store[rows], weight[rows], offsets)
        mentioned, numbers = np.unique(np.concatenate([bag.store for bag in bags.values()]), return_inverse=True)
        renumbered = np.split(numbers, np.cumsum([len(bag.store) for bag in bags.values()])[:-1])
        bags = {name: bags[name]._replace(store=store) for name, store in zip(_BAGS, renumbered, strict=True)}
        columns: dict[str, Any] = {name: getattr(whole, name)[rows] for name in _BY_CANDIDATE}
        columns.update(bags)
        requests = Requests(whole.tag[sessions], whole.session[sessions], **columns)
        return Examples(Stores(*(column[mentioned] for column in self.stores)), requests, self.labels[rows])

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> Self:
        first_rows = offsets_of(np.array([len(part.stores.code) for part in parts]))[:-1]
        fields: dict[str, Any] = {
            name: np.concatenate([getattr(part.requests, name) for part in parts])
            for name in ("tag", "session", *_BY_CANDIDATE)
        }
        fields |= {name: _joined([getattr(part.requests, name) for part in parts], first_rows) for name in _BAGS}
        stores = Stores(*map(np.concatenate, zip(*(part.stores for part in parts), strict=True)))
        return cls(stores, Requests(**fields), np.concatenate([part.labels for part in parts]))


def gather(
    batches: Iterable[LoggedBatch], shelve: Callable[[Market], Shelf], negatives: int, rng: np.random.Generator
) -> tuple[list[Examples], int]:
    """A part for each batch that has a session with a choice to learn from, and how many purchases lay outside."""
    parts, shelf, outside = [], None, 0
    for logged in batches:
        if shelf is None or shelf.market is not logged.market:
            shelf = shelve(logged.market)
        batch, labels = cast(CollectionBatch, logged.batch), funnel_labels(logged)
        outside += int((~is_whole(logged)).sum())
        if not len(labels):
            continue
        # Every store that the user reacted to stands for itself, and each sampled other one for those left out.
        chance = inclusion_chance(Candidates(batch, logged.market, np.empty(0)), negatives)
        chance[(labels == 1).any(axis=1)] = 1
        rows = np.flatnonzero(rng.random(len(chance)) < chance)
        requests = shelf.requests(batch, rows)
        weighted = requests.candidates._replace(weight=(1 / chance[rows]).astype(np.float32))
        usable = is_whole(logged) & (np.diff(weighted.offsets) > 1)
        if usable.any():
            whole = Examples(shelf.stores, replace(requests, candidates=weighted), labels[rows])
            parts.append(whole.take(np.flatnonzero(usable)))
    return parts, outside


def is_whole(logged: LoggedBatch) -> np.ndarray:
    """False for a session whose purchase lies outside its collection, which would pass for one without a purchase."""
    return logged.in_slate | (logged.sessions["purchased"] < 0).to_numpy()


def funnel_labels(logged: LoggedBatch) -> np.ndarray:
    """As `Examples.labels`."""
    if logged.slates is None:
        labels = np.full((len(logged.purchased), len(FUNNEL)), np.nan, dtype=np.float32)
        labels[:, 0] = logged.purchased
        return labels
    order, basket, click = pl.col("purchased"), pl.col("added_to_basket"), pl.col("clicked")
    # A basket that is not logged stays unknown even for a purchase, or the head would see only positives.
    steps = order, pl.when(basket.is_not_null()).then(basket | order).alias("basket"), click | basket.fill_null(False)
    return logged.slates.select(steps).cast(pl.Float32).to_numpy()


def _joined(bags: list[Bag], first_rows: np.ndarray) -> Bag:
    return Bag(
        np.concatenate([bag.store + first for bag, first in zip(bags, first_rows, strict=True)]),
        np.concatenate([bag.weight for bag in bags]),
        offsets_of(np.concatenate([np.diff(bag.offsets) for bag in bags])),
    )

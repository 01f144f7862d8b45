"""What the orders and sessions before a midnight say about each store."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from scipy import sparse

from uvr_core.clock import DAY
from uvr_core.data.logs import Logs
from uvr_core.features.links import Links
from uvr_core.geo import unit_vectors
from uvr_core.sequences.events import parent_cells
from uvr_core.sequences.ragged import owners

AREA_RESOLUTIONS = (8, 7, 6)
RECENT_DAYS = 28
MAX_LINKS = 200  # kept for each store or area, the strongest
MAX_STORES_A_CUSTOMER = 200  # that count towards co-purchases, whose cost is the square of this


@dataclass(frozen=True)
class Statistics:
    """`stores` has arrays with a row for each store, and a last one for an unknown store."""

    stores: dict[str, np.ndarray]
    links: dict[str, Links]


class _Pairs:
    """The (source, store) pair of each order, numbered once so that any day's links are one weighted count."""

    def __init__(self, source: np.ndarray, store: np.ndarray) -> None:
        sources, number = _numbered(source)
        pairs, self._pair = _numbered(number << 32 | store)
        self._source_number, self._store = pairs >> 32, pairs & 0xFFFFFFFF
        self._source = sources[self._source_number]

    def shares(self, weight: np.ndarray, prior: float) -> Links:
        """Each store's share of its source, over the first `len(weight)` orders. `prior` damps thin sources."""
        total = np.bincount(self._pair[: len(weight)], weight, len(self._store))
        share = total / (np.bincount(self._source_number, total)[self._source_number] + prior)
        seen = (total > 0) & (self._source >= 0)
        return _strongest(self._source[seen], self._store[seen], share[seen])


class Ledger:
    """A country's orders, each marked from its own past alone, so that any midnight is a prefix."""

    def __init__(self, logs: Logs) -> None:
        self._logs = logs
        self._domain = np.append(logs.store_domains, 0)
        user, store, cell = (logs.orders[name].to_numpy() for name in ("user", "store", "cell"))
        repeats, _ = _within_groups(user.astype(np.int64) << 32 | store)
        earlier_orders, previous = _within_groups(user)
        # In one chunk, so that a day's columns are views.
        self._orders = (
            logs.orders.select("time", "basket_value", "minute_of_week")
            .with_columns(
                pl.col("basket_value").fill_null(np.nan),
                store=store.astype(np.intp),  # which np.bincount would otherwise convert each time
                repeats=repeats.astype(np.int32),
                first_ever=earlier_orders == 0,
            )
            .rechunk()
        )
        trials = np.flatnonzero(repeats == 0)
        self._counted_trials = trials = trials[_within_groups(user[trials])[0] < MAX_STORES_A_CUSTOMER]
        self._customer, self._tried = user[trials], store[trials]
        self._places = np.asfortranarray(unit_vectors(logs.orders["lat"].to_numpy(), logs.orders["lon"].to_numpy()))
        self._areas = {level: _Pairs(parent_cells(cell, level), store) for level in AREA_RESOLUTIONS}
        self._transitions = _Pairs(np.where(earlier_orders > 0, store[previous], -1), store)

    def before(self, day: date) -> Statistics:
        orders = self._orders.head(self._logs.orders_before(day))
        age = (self._logs.clock.midnight(day) - orders["time"].to_numpy()) / DAY
        fading = np.exp2(-age / 60)
        trials = fading * (orders["repeats"].to_numpy() == 0)
        links = {f"area_{level}": pairs.shares(fading, prior=2) for level, pairs in self._areas.items()}
        links |= {f"area_trials_{level}": pairs.shares(trials, prior=2) for level, pairs in self._areas.items()}
        links["transitions"] = self._transitions.shares(fading, prior=2)
        links["co_purchases"] = self._co_purchases(len(orders))
        stores = self._popularity(orders, age) | self._custom(orders, age) | self._funnel(day)
        return Statistics(stores, links)

    def _total(self, store: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(store, weight, len(self._domain)).astype(np.float64)

    def _popularity(self, orders: pl.DataFrame, age: np.ndarray) -> dict[str, np.ndarray]:
        """Shares of the domain's orders, which unlike counts mean the same as a country grows."""
        store = orders["store"].to_numpy()
        monthly = np.exp2(-age / 30)
        weights = {
            "share_2d": np.exp2(-age / 2),
            "share_10d": np.exp2(-age / 10),
            "recent_share": age <= RECENT_DAYS,
            "lifetime_share": np.ones_like(age),
            "trial_share": monthly * (orders["repeats"].to_numpy() == 0),
            "cold_start_share": monthly * orders["first_ever"].to_numpy(),
        }
        totals = {name: self._total(store, weight) for name, weight in weights.items()}
        return {
            name: total / np.maximum(np.bincount(self._domain, total)[self._domain], 1e-300)
            for name, total in totals.items()
        }

    def _custom(self, orders: pl.DataFrame, age: np.ndarray) -> dict[str, np.ndarray]:
        """How loyal a store's customers are, what they spend, and when and where they order."""
        store, repeats, basket, minute = (
            orders[name].to_numpy() for name in ("store", "repeats", "basket_value", "minute_of_week")
        )
        count, customers, priced = self._total(store), self._total(store, repeats == 0), ~np.isnan(basket)
        newest, oldest = np.full((2, len(count)), np.nan)
        np.fmin.at(newest, store, age)
        np.fmax.at(oldest, store, age)
        place_sums = np.stack([self._total(store, axis) for axis in self._places[: len(store)].T], axis=1)
        by_hour = self._counts_by(store, minute // 60 % 24, 24)
        with np.errstate(invalid="ignore"):
            return {
                "retention": self._total(store, repeats == 1) / (customers + 5),
                "reorder_rate": (count - customers) / (count + 5),
                "mean_basket": self._total(store[priced], basket[priced]) / self._total(store[priced]),
                "days_since_last_order": newest,
                "days_since_first_order": oldest,
                "customer_centre": place_sums / count[:, None],
                "hour_lift": _lift(by_hour + (np.roll(by_hour, 1, axis=1) + np.roll(by_hour, -1, axis=1)) / 2),
                "weekday_lift": _lift(self._counts_by(store, minute // 1440, 7)),
            }

    def _counts_by(self, store: np.ndarray, slot: np.ndarray, slots: int) -> np.ndarray:
        return np.bincount(store * slots + slot, minlength=len(self._domain) * slots).reshape(-1, slots)

    def _funnel(self, day: date) -> dict[str, np.ndarray]:
        """Rates for each impression, over every session, with a purchase or without."""
        funnel = self._logs.funnel.filter(pl.col("day") < day.toordinal())
        store, fading = funnel["store"].to_numpy(), np.exp2((funnel["day"].to_numpy() - day.toordinal()) / 14)
        shown, clicks, purchases = (
            self._total(store, fading * funnel[name].to_numpy()) for name in ("impressions", "clicks", "purchases")
        )
        # Both start from the country's mean, as if after 50 impressions.
        prior = 50 / max(fading @ funnel["impressions"].to_numpy(), 1)
        return {
            "click_rate": (clicks + prior * (fading @ funnel["clicks"].to_numpy())) / (shown + 50),
            "conversion_rate": (purchases + prior * (fading @ funnel["purchases"].to_numpy())) / (shown + 50),
        }

    def _co_purchases(self, orders: int) -> Links:
        """Cosine similarity of stores by their customers, among whom the choosy count for more."""
        count = self._counted_trials.searchsorted(orders)
        user, store = self._customer[:count], self._tried[:count]
        weight = (np.maximum(np.bincount(user), 1) ** -0.25)[user]
        bought = sparse.csr_array((weight, (user, store)), shape=(len(self._logs.users), len(self._domain)))
        together = (bought.T @ bought).tocsr()
        together.sort_indices()
        source, target = owners(together.indptr), together.indices
        norm = np.sqrt(together.diagonal() + 2)
        others = source != target
        return _strongest(source[others], target[others], (together.data / norm[source] / norm[target])[others])


def _numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, and each key's place among them. Hashing spares a sort of all of them."""
    column = pl.Series(keys)
    distinct = column.unique().sort()
    return distinct.to_numpy(), column.replace_strict(distinct, np.arange(len(distinct))).to_numpy()


def _within_groups(group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many earlier rows its group has and, if there are any, the last of them."""
    order = np.argsort(group, kind="stable")
    position = np.arange(len(order))
    starts = np.maximum.accumulate(np.where(np.diff(group[order], prepend=-1) != 0, position, 0))
    earlier, previous = np.empty((2, len(order)), dtype=np.int64)
    earlier[order], previous[order] = position - starts, np.roll(order, 1)
    return earlier, previous


def _lift(counts: np.ndarray) -> np.ndarray:
    """How much likelier each store's orders are in each slot than the country's, shrunk towards 1."""
    usual = (counts.sum(axis=0) + 1) / (counts.sum() + counts.shape[1])
    return ((counts / usual + 10) / (counts.sum(axis=1, keepdims=True) + 10)).astype(np.float32)


def _strongest(source: np.ndarray, target: np.ndarray, weight: np.ndarray) -> Links:
    links = Links.from_sorted(source, target, weight)
    keep = np.ones(len(source), dtype=bool)
    for crowded in np.flatnonzero(np.diff(links.offsets) > MAX_LINKS):
        start, end = links.offsets[crowded : crowded + 2]
        keep[start + np.argsort(-weight[start:end], kind="stable")[MAX_LINKS:]] = False
    return links if keep.all() else Links.from_sorted(source[keep], target[keep], weight[keep])

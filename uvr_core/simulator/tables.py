"""A market's stores and sessions as rows of the input tables."""

from collections import defaultdict

import numpy as np
import polars as pl

from uvr_core.clock import MINUTE
from uvr_core.simulator.catalogue import catalogue
from uvr_core.simulator.choice import chance_as_shown, chance_if_all_seen, places
from uvr_core.simulator.market import Market, Wave
from uvr_core.simulator.offers import NO_TAG
from uvr_core.simulator.stores import LAST_ORDER_MINUTES, REVISION_DAYS
from uvr_core.terms import DOMAINS

_LISTED_DAYS_EARLY = 3
Columns = dict[str, np.ndarray]


class Recorder:
    """Collects waves as arrays, and hands them over as tables."""

    def __init__(self, market: Market) -> None:
        self.market = market
        self.slate_rows = 0  # since the last `take`
        self._sessions = self._orders = 0
        self._chunks: dict[str, list[Columns]] = defaultdict(list)

    def record(self, wave: Wave) -> None:
        offers, visits, size = wave.offers, wave.offers.visits, self.market.city.size
        session = self._sessions + np.arange(len(visits.user))
        self._sessions += len(session)
        in_period = offers.day >= size.days - size.logged_days
        logged = in_period & self.market.people.logged[visits.user] & offers.listed.any(axis=1)
        self._record_orders(wave, np.where(logged, session, -1))
        if not logged.any():
            return
        lat, lon = visits.address[logged].T
        self._chunks["sessions"].append(
            {
                "session_id": session[logged],
                "user_id": visits.user[logged],
                "started_at": visits.time[logged],
                "lat": lat,
                "lon": lon,
                "domain": visits.domain[logged],
                "tag": offers.tag[logged],
            }
        )
        self._record_slates(wave, session, logged)

    def _record_orders(self, wave: Wave, session: np.ndarray) -> None:
        rng, stores = self.market.rng, self.market.stores
        row, store = np.nonzero(wave.reactions.purchased)
        visits = wave.offers.visits[row]
        usual_basket = catalogue().basket[stores.main_tag[store]] * (0.6 + 0.2 * stores.price_level[store])
        usual_basket *= self.market.people.thrift[visits.user] ** -0.3
        self._chunks["orders"].append(
            {
                "order_id": self._orders + np.arange(len(row)),
                "user_id": visits.user,
                "store_id": store,
                "ordered_at": visits.time + rng.integers(2 * MINUTE, (LAST_ORDER_MINUTES - 3) * MINUTE, len(row)),
                "lat": visits.address[:, 0],
                "lon": visits.address[:, 1],
                "basket_value": (usual_basket * rng.lognormal(0, 0.3, len(row))).round(2),
                "session_id": session[row],
            }
        )
        self._orders += len(row)

    def _record_slates(self, wave: Wave, session: np.ndarray, logged: np.ndarray) -> None:
        wishes = wave.wishes
        cells = row, store = np.nonzero(wave.offers.listed & logged[:, None])
        keys = {"session_id": session[row], "store_id": store}
        self._chunks["slates"].append(
            keys
            | {"production_rank": places(wave.order)[cells] + 1}
            | {step: happened[cells] for step, happened in vars(wave.reactions).items()}
            | {"delivery_price": wave.offers.delivery_price[cells].astype(float).round(2)}
        )
        self._chunks["truth"].append(
            keys
            | {
                "oracle": chance_if_all_seen(wishes)[cells],
                "oracle_as_shown": chance_as_shown(wishes, wave.order)[cells].astype(np.float32),
                "appeal": wishes.appeal[cells],
                "sought": wishes.sought[cells],
                "patience": wishes.patience[row],
            }
        )
        self.slate_rows += len(row)

    def take(self) -> dict[str, pl.DataFrame]:
        """The rows recorded since the last call, by table."""
        chunks, self._chunks, self.slate_rows = self._chunks, defaultdict(list), 0
        return {
            table: self._frame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
            for table, parts in chunks.items()
        }

    def stores(self) -> pl.DataFrame:
        """A row from each store's listing, and one from each later revision."""
        city, stores, known = self.market.city, self.market.stores, catalogue()
        revision_day = np.arange(len(stores.rating)) * REVISION_DAYS
        listed = stores.opens[:, None] - _LISTED_DAYS_EARLY
        current = (revision_day + REVISION_DAYS > listed) & (revision_day < stores.closes[:, None])
        store, revision = np.nonzero(current)
        is_first = np.diff(store, prepend=-1) > 0
        valid_from = np.where(is_first, listed[store, 0], revision_day[revision])

        def midnights(days: np.ndarray) -> pl.Series:
            return pl.Series([city.midnight(day) if np.isfinite(day) else None for day in days], dtype=pl.Int64)

        brands = [stores.brands[number] for number in store]
        return self._frame(
            {
                "store_id": store,
                "lat": stores.address[store, 0],
                "lon": stores.address[store, 1],
                "domain": stores.domain[store],
                "product_line": pl.Series([known.tags[brand.tags[0]].line for brand in brands]),
                "name": pl.Series([brand.name for brand in brands]),
                "description": pl.Series([brand.description for brand in brands]),
                "tags": pl.Series([known.listed_tags(brand.tags) for brand in brands]),
                "rating": pl.Series(stores.rating[revision, store], nan_to_null=True),
                "price_level": stores.price_level[store],
                "assortment_size": stores.assortment[revision, store],
                "delivery_radius_km": stores.radius_km[store],
                "opening_hours": pl.Series([brand.opening_hours for brand in brands]),
                "opened_at": midnights(stores.opens)[store],
                "closed_at": midnights(stores.closes)[store],
                "valid_from": midnights(valid_from),
            }
        )

    def _frame(self, columns: Columns | dict[str, np.ndarray | pl.Series]) -> pl.DataFrame:
        return pl.DataFrame(columns).select(self._as_exported(name) for name in columns)

    def _as_exported(self, name: str) -> pl.Expr:
        """Turns numbers into ids, names and timestamps."""
        city, column = self.market.city, pl.col(name)
        if name.endswith("_id"):
            prefix = "v" if name == "session_id" else name[0]
            text = pl.lit(f"{prefix}{city.code}-") + column.cast(pl.String).str.zfill(4 if prefix == "s" else 7)
            return pl.when(column >= 0).then(text).alias(name)
        if name.endswith(("_at", "_from")):
            return column.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(city.clock.timezone)
        if name == "domain":
            return column.replace_strict(dict(enumerate(DOMAINS)))
        if name == "tag":
            return column.replace_strict(
                {NO_TAG: None, **dict(enumerate(catalogue().collections))}, return_dtype=pl.String
            )
        return column

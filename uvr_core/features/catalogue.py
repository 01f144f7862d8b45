"""The stores as they were listed at one instant, and which of them deliver to a request."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from uvr_core.data.logs import Logs, columns_of
from uvr_core.data.opening_hours import MINUTES_A_WEEK, open_spans
from uvr_core.features.links import Links
from uvr_core.geo import EARTH_RADIUS_KM, unit_vectors, within_km
from uvr_core.sequences.batch import StoreTable
from uvr_core.sequences.events import Context
from uvr_core.sequences.ragged import offsets_of

BLOCK_KM = 0.5
_IDENTITY = ("store_id", "domain")


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A row for each store. One that was not listed yet has only its id and domain.

    Arrays that features index have one more row, all unknown, for any store that the catalogue lacks.
    """

    frame: pl.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def table(self) -> StoreTable:
        return columns_of(self.frame.with_columns(pl.col("product_line").fill_null("")), StoreTable)

    @cached_property
    def numbers(self) -> dict[str, np.ndarray]:
        """Every numeric column, with NaN for null."""
        numeric = self.frame.select(pl.selectors.numeric().cast(pl.Float64))
        return {column.name: np.append(column.to_numpy(), np.nan) for column in numeric}

    @cached_property
    def places(self) -> np.ndarray:
        return unit_vectors(self.numbers["lat"], self.numbers["lon"])

    @cached_property
    def traits(self) -> dict[str, Links]:
        """From each store to the numbers of its tags, product line, name (which chains share) and city blocks."""
        stores = self.frame.select("tags", "product_line", "name", blocks=_blocks()).with_row_index("store")
        return {trait: _trait_links(stores.select("store", trait=trait)) for trait in stores.columns[1:]}

    def deliverable(self, context: Context, domain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each request, the open stores of its domain within their delivery radius, and their offsets."""
        radius = self.numbers["delivery_radius_km"][:-1]
        in_reach = within_km(unit_vectors(context.lat, context.lon), self.places[:-1], radius)
        request, store = np.nonzero(in_reach & (domain[:, None] == self.table.domain))
        time = context.time[request]
        trading = ~(time < self.numbers["opened_at"][store]) & ~(time >= self.numbers["closed_at"][store])
        # Openings and closings alternate, so an odd number of them so far means open.
        minute = store * MINUTES_A_WEEK + context.minute_of_week[request]
        is_open = trading & (self._openings_and_closings.searchsorted(minute, "right") % 2 == 1)
        return store[is_open].astype(np.int32), offsets_of(np.bincount(request[is_open], minlength=len(domain)))

    @cached_property
    def _openings_and_closings(self) -> np.ndarray:
        schedules = enumerate(map(open_spans, self.frame["opening_hours"]))
        return np.array([i * MINUTES_A_WEEK + edge for i, spans in schedules for span in spans for edge in span])


def catalogue_at(logs: Logs, instant: int, default_radius_km: float) -> Catalogue:
    """Each store's last state from before `instant`.

    A store that had orders before its first dated state did exist: it takes its description from that state, but
    none of its numbers, which may have changed since.
    """
    in_force = pl.col("valid_from").is_null() | (pl.col("valid_from") < instant)
    position = pl.int_range(pl.len()).over("store")
    states = logs.stores.filter(position == (in_force.sum().over("store").cast(pl.Int64) - 1).clip(0))
    earlier_orders = logs.orders["store"].head(logs.orders["time"].search_sorted(instant))
    listed = in_force | pl.lit(np.bincount(earlier_orders.to_numpy(), minlength=len(states)) > 0)
    changing = logs.manifest.store_columns
    frame = states.with_columns(pl.col("delivery_radius_km").fill_null(default_radius_km)).select(
        *_IDENTITY,
        pl.when(listed).then(pl.exclude("store", "valid_from", *_IDENTITY, *changing)),
        *(pl.when(in_force).then(pl.nth(states.columns.index(name))) for name in changing),
    )
    return Catalogue(frame)


def _blocks() -> pl.Expr:
    """The store's square in each of two grids, half a square apart, so that no edge parts two neighbours in both."""
    side = np.degrees(BLOCK_KM / EARTH_RADIUS_KM)
    squares = []
    for grid in (0, 1):
        row = (pl.col("lat") / side + grid / 2).floor()
        column = (pl.col("lon") / side * (row * side).radians().cos() + grid / 2).floor()
        squares.append(((row * 1e6 + column) * 2 + grid).cast(pl.Int64))
    return pl.concat_list(squares)


def _trait_links(pairs: pl.DataFrame) -> Links:
    if pairs["trait"].dtype == pl.List:
        pairs = pairs.explode("trait")
    pairs = pairs.drop_nulls().unique(maintain_order=True)
    number, share = pairs.select(pl.col("trait").rank("dense") - 1, share=1 / pl.len().over("store"))
    return Links.from_sorted(pairs["store"].to_numpy(), number.to_numpy(), share.to_numpy())

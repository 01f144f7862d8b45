"""A market: the catalogue and the store statistics as of one local midnight. Serving holds the latest."""

import io
from dataclasses import dataclass, fields
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from uvr_core.data.logs import Logs
from uvr_core.features.catalogue import Catalogue, catalogue_at
from uvr_core.features.links import Links
from uvr_core.features.statistics import Ledger, Statistics


@dataclass(frozen=True, eq=False)
class Market:
    day: date  # it knows what happened before this day began
    catalogue: Catalogue
    statistics: Statistics

    @cached_property
    def tag_rarity(self) -> np.ndarray:
        """For each tag, minus the log of its share of orders."""
        return -np.log(self._tagged.T @ self.statistics.stores["lifetime_share"] / 2 + 1e-3)

    @cached_property
    def tag_hour_lift(self) -> np.ndarray:
        """By store and hour, the mean hour lift of its tags: what a store with few orders borrows from its kind."""
        share, lift = self.statistics.stores["lifetime_share"][:, None], self.statistics.stores["hour_lift"]
        by_tag = (self._tagged.T @ (share * lift) + 1e-4) / (self._tagged.T @ share + 1e-4)
        return (self._tagged @ by_tag + 1e-9) / (self._tagged.sum(axis=1)[:, None] + 1e-9)

    @cached_property
    def _tagged(self) -> sparse.csr_array:
        store, tag, _ = self.catalogue.traits["tags"].follow(np.arange(len(self.catalogue)))
        shape = len(self.catalogue) + 1, tag.max(initial=0) + 1
        return sparse.csr_array((np.ones(len(tag)), (store, tag)), shape=shape)

    def to_bytes(self) -> bytes:
        """One .npz file, which holds raw store ids and nothing of any model."""
        catalogue, packed = io.BytesIO(), io.BytesIO()
        self.catalogue.frame.write_parquet(catalogue)
        arrays = {"day": np.array(self.day.toordinal()), "catalogue": np.frombuffer(catalogue.getvalue(), np.uint8)}
        arrays |= {f"stores/{name}": values for name, values in self.statistics.stores.items()}
        for name, links in self.statistics.links.items():
            arrays |= {f"links/{name}/{field.name}": getattr(links, field.name) for field in fields(Links)}
        np.savez(packed, allow_pickle=False, **arrays)
        return packed.getvalue()

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        with np.load(io.BytesIO(packed)) as arrays:
            paths = [key.split("/") for key in arrays]
            stores = {path[1]: arrays["/".join(path)] for path in paths if path[0] == "stores"}
            links = {
                name: Links(*(arrays[f"links/{name}/{field.name}"] for field in fields(Links)))
                for name in {path[1] for path in paths if path[0] == "links"}
            }
            catalogue = Catalogue(pl.read_parquet(arrays["catalogue"].tobytes()))
            return cls(date.fromordinal(int(arrays["day"])), catalogue, Statistics(stores, links))


class Markets:
    """The market of any day up to the logs' `as_of`."""

    def __init__(self, logs: Logs, default_radius_km: float) -> None:
        self._logs = logs
        self._default_radius_km = default_radius_km
        self._ledger = Ledger(logs)

    def on(self, day: date) -> Market:
        catalogue = catalogue_at(self._logs, self._logs.clock.midnight(day), self._default_radius_km)
        return Market(day, catalogue, self._ledger.before(day))

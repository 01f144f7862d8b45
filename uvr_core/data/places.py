"""Finds coordinates that are in range and yet wrong."""

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from uvr_core.data.audit import Fault
from uvr_core.geo import distance_km, unit_vectors

NULL_ISLAND = Fault("lat, lon", "is (0, 0)", "Give the real place, or drop these rows.")
SWAPPED = Fault("lat, lon", "look swapped", "Check the order of lat and lon, in this table and in the others.")
_FAR_KM = 50
_NEARER = 4


def at_null_island(rows: pl.DataFrame) -> pl.Series:
    return (rows["lat"] == 0) & (rows["lon"] == 0)


def points(rows: pl.DataFrame, lat: str = "lat", lon: str = "lon") -> np.ndarray:
    return unit_vectors(rows[lat].to_numpy(), rows[lon].to_numpy())


def swapped(rows: pl.DataFrame, expected: np.ndarray, expected_if_swapped: np.ndarray | None = None) -> pl.Series:
    """Whether each row is far from its expected point, and would be much nearer with lat and lon exchanged."""
    given = distance_km(points(rows), expected)
    exchanged = distance_km(
        points(rows, "lon", "lat"), expected if expected_if_swapped is None else expected_if_swapped
    )
    return pl.Series((given > _FAR_KM) & (exchanged * _NEARER < given))


def swapped_among(rows: pl.DataFrame, stores: pl.DataFrame) -> pl.Series:
    """`swapped`, where a row is expected near any of the stores."""
    known = points(stores)
    tree = KDTree(known)
    return swapped(rows, known[tree.query(points(rows))[1]], known[tree.query(points(rows, "lon", "lat"))[1]])


def swapped_stores(stores: pl.DataFrame, orders: pl.DataFrame) -> pl.Series:
    """Stores that are swapped against their deliveries, and nearer to the other stores when exchanged."""
    deliveries = orders.filter(~at_null_island(orders)).group_by("store_id").agg(pl.col("lat", "lon").median())
    served = stores.select("store_id").join(deliveries, on="store_id", how="left", maintain_order="left")
    centre = points(stores.filter(served["lat"].is_not_null()).select("lat", "lon").median())
    outlying = distance_km(points(stores), centre) > distance_km(points(stores, "lon", "lat"), centre)
    return swapped(stores, points(served)) & pl.Series(outlying)

"""Cleans and numbers the stores."""

import polars as pl

from uvr_core.data.audit import FILE, Audit, Fault
from uvr_core.data.formats import ROW
from uvr_core.data.places import NULL_ISLAND, SWAPPED, at_null_island, swapped_stores

_TWO_DOMAINS = Fault("domain", "differs between the rows of one store", "Give the store an id for each domain.")
_CONFLICT = Fault("store_id", "is repeated with other values", "Keep one row, or date each with valid_from.")


def clean_stores(stores: pl.DataFrame, orders: pl.DataFrame, audit: Audit) -> pl.DataFrame:
    """A row for each state of a store, by store and then valid_from."""
    audit.refuse_rows("stores", stores.filter(pl.col("domain").n_unique().over("store_id") > 1), _TWO_DOMAINS)
    stores = stores.with_columns(pl.col("tags").fill_null([]))
    stores = audit.leave_out("stores", stores, ~pl.struct(pl.exclude(FILE, ROW)).is_first_distinct(), "repeated rows")
    stores = audit.set_aside("stores", stores, {NULL_ISLAND: at_null_island(stores)})
    conflicting = stores.select("store_id", "valid_from").is_duplicated()
    stores = audit.set_aside("stores", stores, {_CONFLICT: conflicting, SWAPPED: swapped_stores(stores, orders)})
    store = (pl.col("store_id").rank("dense") - 1).cast(pl.Int32)
    return stores.sort("store_id", "valid_from").select(store.alias("store"), pl.exclude(FILE, ROW))


def latest_states(stores: pl.DataFrame) -> pl.DataFrame:
    """A row for each store, at the position of its number."""
    return stores.unique("store", keep="last", maintain_order=True)


def as_known_at(stores: pl.DataFrame, cut: int) -> pl.DataFrame:
    """The stores without the openings and closings that still lay ahead."""
    closed_at = pl.when(pl.col("closed_at") < cut).then("closed_at")
    return stores.filter(pl.col("opened_at").fill_null(cut - 1) < cut).with_columns(closed_at=closed_at)


def with_store_numbers(table: str, rows: pl.DataFrame, stores: pl.DataFrame, audit: Audit) -> pl.DataFrame:
    """Adds `store`, and sets aside rows whose store is not in the catalogue."""
    numbers = stores.select("store_id", "store").unique()
    rows = rows.join(numbers, on="store_id", how="left", maintain_order="left")
    remedy = "Export closed stores too, and write ids alike in every table (007 is not 7)."
    return audit.set_aside(
        table, rows, {Fault("store_id", "is not among the usable stores", remedy): rows["store"].is_null()}
    )

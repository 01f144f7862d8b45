"""Turns clean rows into the tables of an extract."""

import polars as pl

from uvr_core.data.activity import CONTEXT
from uvr_core.data.audit import Audit
from uvr_core.data.catalogue import as_known_at, latest_states
from uvr_core.data.digest import Digest
from uvr_core.data.slates import SlateTotals
from uvr_core.data.tables import STORE_NUMBERS, STORES


def extract_tables(
    stores: pl.DataFrame,
    store_columns: list[str],
    orders: pl.DataFrame,
    sessions: pl.DataFrame,
    slates: SlateTotals | None,
    audit: Audit,
) -> dict[str, pl.DataFrame]:
    """By the name of its file, each table but the slates."""
    users = pl.concat([orders["user_id"], sessions["user_id"]]).unique().sort().to_frame()
    numbers = users.with_columns(user=pl.int_range(pl.len(), dtype=pl.Int32))
    orders, sessions = (rows.join(numbers, on="user_id", maintain_order="left") for rows in (orders, sessions))
    always = [name for name in STORES.columns if name not in STORE_NUMBERS]
    tables = {
        "users": users,
        "stores": stores.select("store", *dict.fromkeys(always + store_columns)),
        "orders": orders.select("order_id", "user", "store", "basket_value", *CONTEXT),
    }
    if not slates:
        return tables

    kept = slates.purchases.sort("production_rank", "store", nulls_last=True).unique("session", keep="first")
    audit.note(
        "slates", "further purchases in a session, whose best-ranked one is kept", len(slates.purchases) - len(kept)
    )
    sessions = sessions.join(kept, on="session", how="left", maintain_order="left")
    purchased = pl.col("store").fill_null(-1).alias("purchased")
    clicks = slates.clicks.join(sessions.select("session", "user", "time"), on="session")
    return tables | {
        "sessions": sessions.select("session_id", "user", "domain", "tag", purchased, *CONTEXT),
        "clicks": clicks.select("user", "store", "time").sort("time", "store", "user"),
        "funnel": slates.funnel,
    }


def digest_tables(tables: dict[str, pl.DataFrame], cut: int, digest: Digest) -> None:
    """Stores count by id, since those that open later shift the numbers. What follows from the slates is skipped."""
    store_ids = latest_states(tables["stores"])["store_id"]
    digest.add(as_known_at(tables["stores"], cut).drop("store"))
    digest.add(tables["users"])
    digest.add(tables["orders"].with_columns(store=store_ids.gather(tables["orders"]["store"])))
    if "sessions" in tables:
        digest.add(tables["sessions"].drop("purchased"))

"""Reads a simulation as an outsider would, and scores it with plain baselines."""

from datetime import timedelta
from functools import cached_property

import polars as pl

from uvr_core.geo import distance_km, unit_vectors

KEYS = ["session_id", "store_id"]
# Store popularity is the orders of the 28 days before the session's.
BASELINES = {
    "benchmark b": pl.col("known") + pl.col("popularity") / (1 + pl.col("popularity").max()),
    "popularity over distance": (pl.col("popularity") + 1) / (pl.col("distance_km") + 1),
    "production": -pl.col("production_rank"),
}


class Simulated:
    def __init__(self, data, country="FIN"):
        self.data = str(data)
        self.stores, self.sessions, self.slates, orders = (
            pl.read_parquet(next((data / country).glob(f"{table}*")))
            for table in ("stores", "sessions", "slates", "orders")
        )
        is_first = pl.col("ordered_at") == pl.col("ordered_at").min()
        kind = pl.when(is_first.over("user_id")).then(pl.lit("cs"))
        kind = kind.when(is_first.over("user_id", "store_id")).then(pl.lit("new")).otherwise(pl.lit("rec"))
        self.orders = orders.with_columns(type=kind)

    @cached_property
    def candidates(self):
        """Slate rows with their session, their store as it then was, and the baselines' inputs."""
        rows = self.slates.join(self.sessions, "session_id").sort("started_at")
        rows = rows.join_asof(
            self.stores.sort("valid_from"),
            left_on="started_at",
            right_on="valid_from",
            by="store_id",
            suffix="_store",
            check_sortedness=False,
        )
        here, there = (unit_vectors(*rows.select(f"lat{of}", f"lon{of}").to_numpy().T) for of in ("", "_store"))
        first = self.orders.group_by("user_id", "store_id").agg(first_order=pl.col("ordered_at").min())
        counted_on = pl.date_ranges(*(pl.col("ordered_at").dt.date() + timedelta(days) for days in (1, 28)))
        popularity = self.orders.select("store_id", day=counted_on).explode("day").group_by("store_id", "day").len()
        return (
            rows.with_columns(distance_km=distance_km(here, there), day=pl.col("started_at").dt.date())
            .join(first, ["user_id", "store_id"], "left")
            .join(popularity, ["store_id", "day"], "left")
            .join(self.orders.select(*KEYS, "type"), KEYS, "left")
            .with_columns(
                known=(pl.col("first_order") < pl.col("started_at")).fill_null(False),
                popularity=pl.col("len").fill_null(0),
            )
        )


def mrr(candidates, score):
    """By purchase type, and over `all` purchases."""
    reciprocal = 1 / pl.col("score").rank(descending=True).over("session_id")
    bought = candidates.with_columns(score=score).with_columns(reciprocal=reciprocal).filter("purchased")
    return dict(bought.group_by("type").agg(pl.col("reciprocal").mean()).rows()) | {"all": bought["reciprocal"].mean()}

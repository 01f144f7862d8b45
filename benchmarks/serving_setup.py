"""The serving benchmark's country: users with full histories, and a model of each of two sizes.

Weights do not change how long a model takes, so the networks are untrained and the trees are fitted to noise.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl
from catboost import CatBoost

from tests.serving.harness import extracted
from uvr_core.classifier.checkpoint import save_checkpoint
from uvr_core.classifier.inputs import Vocabularies
from uvr_core.classifier.model import Transformer
from uvr_core.config import resolve_config
from uvr_core.data.sessions import all_sessions
from uvr_core.features.candidates import Candidates
from uvr_core.features.market import Markets
from uvr_core.features.matrix import feature_matrix, feature_names
from uvr_core.features.replay import Replay
from uvr_core.ranker.base import BaseScore
from uvr_core.ranker.model import Ranker
from uvr_core.registry.bundle import Bundle, BundleManifest
from uvr_core.sequences.batch import MAX_CLICKS, MAX_PURCHASES
from uvr_core.simulator.simulate import simulate
from uvr_core.simulator.sizes import SIZES, Size
from uvr_core.stages.extract import Extract

SIZE = Size(orders=16_000, users=2_000, stores=2_000, cities=4, days=60, logged_days=14, retail_share=0.15)
USERS = 12

# One server holds both sizes, as its two domains.
DOMAIN_OF = {"V3": "restaurant", "default": "retail"}
RECIPE_OF = {"V3": "paper", "default": "default"}


@dataclass(frozen=True)
class Setup:
    extract: Extract
    bundles: dict[str, Bundle]

    def requests(self, candidates: int, size: str = "V3") -> list[dict[str, Any]]:
        """One for each user, at their last address, with a delivery price for each of some random stores."""
        logs, rng = self.extract.logs, np.random.default_rng(0)
        store_ids = logs.stores["store_id"].unique().sort()
        return [
            {
                **{"country": "FIN", "domain": DOMAIN_OF[size], "time": f"{logs.manifest.as_of}T18:00:00+03:00"},
                **{"user_id": logs.users["user_id"][order["user"]], "lat": order["lat"], "lon": order["lon"]},
                "candidates": [
                    {"store_id": store_id, "delivery_price": round(rng.uniform(0, 6), 2)}
                    for store_id in store_ids.sample(candidates, shuffle=True, seed=order["user"])
                ],
            }
            for order in logs.orders.unique("user", keep="last", maintain_order=True).to_dicts()
        ]

    def events(self) -> dict[str, Any]:
        """For each user, a purchase and five clicks since the snapshot."""
        events = []
        for request in self.requests(5):
            own = {"user_id": request["user_id"], "time": request["time"].replace("T18", "T12")}
            taps = [
                own | {"type": "click", "id": c["store_id"], "store_id": c["store_id"]} for c in request["candidates"]
            ]
            events += [*taps, taps[0] | {"type": "purchase", "lat": request["lat"], "lon": request["lon"]}]
        return {"country": "FIN", "events": events}

    def plain_tables(self, folder: Path) -> dict[str, str]:
        """The artifacts of `serving_plain`."""
        logs = self.extract.logs
        market = Markets(logs, self.extract.config.delivery_radius_km).on(logs.manifest.as_of)
        statistics = {name: values[:-1] for name, values in market.statistics.stores.items() if values.ndim == 1}
        stores = market.catalogue.frame.with_row_index("store").select(
            "store", "store_id", "lat", "lon", "tags", pl.col("product_line").rank("dense").fill_null(0), **statistics
        )
        minute = pl.col("minute_of_week")
        orders = logs.orders.with_columns(hour=minute // 60 % 24, weekday=minute // 1440)
        tables = {"stores": stores}
        for name, rows, limit in (("orders", orders, MAX_PURCHASES), ("clicks", logs.clicks, MAX_CLICKS)):
            rows = rows.group_by("user").tail(limit)
            ids = {
                "user_id": logs.users["user_id"].gather(rows["user"]),
                "store_id": stores["store_id"].gather(rows["store"]),
            }
            tables[name] = rows.with_columns(**ids)
        for name, rows in tables.items():
            rows.write_parquet(folder / f"{name}.parquet")
        return {name: str(folder / f"{name}.parquet") for name in tables} | {"ranker": str(self.bundles["V3"].ranker)}


def set_up(folder: Path) -> Setup:
    with patch.dict(SIZES, serving=SIZE):
        simulate(str(folder / "data"), "FIN", "serving")
    for table in ("orders", "sessions"):
        path = folder / "data/FIN" / f"{table}.parquet"
        merged = pl.format("user-{}", pl.col("user_id").hash() % USERS)
        pl.read_parquet(path).with_columns(user_id=merged).write_parquet(path)
    extract = extracted(folder / "data", folder / "extract", settings={"data": {"max_daily_orders": 1000}})
    for events, limit in ((extract.logs.orders, MAX_PURCHASES), (extract.logs.clicks, MAX_CLICKS)):
        if np.bincount(events["user"].to_numpy()).min() < limit:
            raise RuntimeError("the simulator left a user without a full history")
    return Setup(extract, {size: _bundle(extract, size, folder / size) for size in DOMAIN_OF})


def _bundle(extract: Extract, size: str, folder: Path) -> Bundle:
    logs, config, rng = extract.logs, resolve_config({"recipe": RECIPE_OF[size]}, "FIN"), np.random.default_rng(0)
    lines = logs.stores["product_line"].drop_nulls()
    vocabularies = Vocabularies.of(logs.stores["store_id"].to_list(), lines.to_list(), logs.orders["cell"].to_list())
    save_checkpoint(Transformer(config.classifier, vocabularies), folder / "classifier")

    names = feature_names(logs.manifest, config)
    logged = next(Replay(logs, "live", config.delivery_radius_km).batches(all_sessions(logs).tail(50), "Features"))
    rows = np.sort(rng.permutation(len(logged.batch.store))[:2000])
    logits = rng.normal(size=len(logged.batch.store)).astype(np.float32)
    features = feature_matrix(Candidates(logged.batch, logged.market, logits, rows), names)
    sizes = config.ranker
    settings = {"iterations": sizes.trees, "depth": sizes.depth, "border_count": 32, "allow_writing_files": False}
    trees = CatBoost(settings).fit(features, rng.normal(size=len(rows)), verbose=False)
    ranker = Ranker(trees, BaseScore.untrained(features, sizes.base_width, rng) if sizes.base_width else None)
    manifest = BundleManifest(
        **logs.manifest.model_dump(include={"country", "as_of", "timezone"}),
        domain=DOMAIN_OF[size],
        trained_through=logs.manifest.as_of,
        history_lag="live",
        features=names,
        trial_weight=1,
        cold_start_weight=1,
        config={},
    )
    return Bundle.write(folder / "bundle", manifest, folder / "classifier", ranker.save)

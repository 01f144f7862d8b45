"""The plain route, as a first version would be written: eager torch and pandas, behind `mlflow models serve`.

Its transformer and trees are of UVR's sizes. It has less to do: its tables are in memory, it knows no live events, and
it computes some 25 features, with store columns in the place of the rest. So its scores mean nothing.
"""

import numpy as np
import pandas as pd
import torch
from catboost import CatBoost
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel
from torch import nn

from uvr_core.classifier.settings import PAPER_RECIPES
from uvr_core.clock import DAY, HOUR

V3 = PAPER_RECIPES["paper"]
FIELDS = ("store", "cell", "product_line", "hour", "weekday", "week")


def haversine_km(lat, lon, other_lat, other_lon):
    lat, lon, other_lat, other_lon = map(np.radians, (lat, lon, other_lat, other_lon))
    half = np.sin((lat - other_lat) / 2) ** 2 + np.cos(lat) * np.cos(other_lat) * np.sin((lon - other_lon) / 2) ** 2
    return 12_742 * np.arcsin(np.sqrt(half))


class PlainRanker(PythonModel):
    _skip_type_hint_validation = True

    def load_context(self, context):
        tables = {name: pd.read_parquet(context.artifacts[name]) for name in ("stores", "orders", "clicks")}
        self.stores = tables["stores"].set_index("store_id")
        self.orders, self.clicks = (dict(iter(tables[name].groupby("user_id"))) for name in ("orders", "clicks"))
        self.ranker = CatBoost().load_model(context.artifacts["ranker"])
        self.tables = {field: nn.Embedding(len(self.stores), V3[f"{field}_size"]) for field in FIELDS}
        self.project = nn.Linear(sum(V3[f"{field}_size"] for field in FIELDS) + 1, V3["width"])
        layer = nn.TransformerEncoderLayer(
            V3["width"], V3["heads"], V3["feed_forward"], batch_first=True, norm_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, V3["layers"], enable_nested_tensor=False).eval()
        self.head = nn.Linear(V3["width"], len(self.stores))

    def predict(self, context, model_input, params=None):
        return [self.rank(request) for request in model_input.to_dict("records")]

    def rank(self, request):
        time = pd.Timestamp(request["time"])
        instant = time.value // 1000
        past = self.orders[request["user_id"]].join(self.stores[["product_line", "tags"]], on="store_id")
        slate = pd.DataFrame(request["candidates"]).join(self.stores, on="store_id")
        slate["logit"] = self.logits(past.tail(V3["history"] + 1), instant)[slate["store"]]
        slate["km"] = haversine_km(slate["lat"], slate["lon"], request["lat"], request["lon"])
        slate["km_rank"] = slate["km"].rank()

        age = (instant - past["time"]) / DAY
        past = past.assign(
            age=age,
            week_old=np.exp2(-age / 7),
            month_old=np.exp2(-age / 45),
            same_hour=past["hour"] == time.hour,
            same_weekday=past["weekday"] == time.weekday(),
            from_here=np.exp(-haversine_km(past["lat"], past["lon"], request["lat"], request["lon"])),
        )
        sums = {name: (name, "sum") for name in ("week_old", "month_old", "same_hour", "same_weekday", "from_here")}
        by_store = past.groupby("store_id").agg(
            orders=("age", "size"), last=("age", "min"), first=("age", "max"), **sums
        )
        clicks = self.clicks[request["user_id"]]
        clicked = np.exp2((clicks["time"] - instant) / DAY).groupby(clicks["store_id"]).sum().rename("clicks")
        slate = slate.join(by_store, on="store_id").join(clicked, on="store_id")
        liked = past["tags"].explode().value_counts(normalize=True)
        slate = slate.assign(
            tag_affinity=slate["tags"].explode().map(liked).groupby(level=0).mean(),
            line_affinity=slate["product_line"].map(past["product_line"].value_counts(normalize=True)),
            order_share=slate["orders"] / len(past),
            basket_fit=slate["mean_basket"] / past["basket_value"].mean(),
            user_orders=len(past),
            trial_ratio=len(by_store) / len(past),
            hour=time.hour,
        )
        numbers = slate.select_dtypes("number").to_numpy(np.float32)
        features = numbers[:, np.arange(len(self.ranker.feature_names_)) % numbers.shape[1]]
        slate["score"] = self.ranker.predict(features, prediction_type="RawFormulaVal", thread_count=1)
        return {"stores": slate.sort_values("score", ascending=False)[["store_id", "score"]].to_dict("records")}

    @torch.inference_mode()
    def logits(self, past, instant):
        codes = torch.tensor(past[list(FIELDS)].to_numpy(np.int64) % len(self.stores))
        gap = torch.tensor(np.log1p((instant - past["time"].to_numpy()) / HOUR), dtype=torch.float32)
        parts = [self.tables[field](codes[:, i]) for i, field in enumerate(FIELDS)]
        tokens = self.project(torch.cat([*parts, gap[:, None]], dim=1))
        return self.head(self.encoder(tokens[None])[0, -1]).numpy()


set_model(PlainRanker())

"""Shows one user's top stores in two collections, after `make demo-collections` has trained the model."""

import sys

import polars as pl

from uvr_core.serving.ranker import LiveRanker

LOVED, OTHER = "Burgers", "Ice cream"

data = f"{sys.argv[1]}/FIN"
stores = pl.read_parquet(f"{data}/stores.parquet").unique("store_id", keep="last").select("store_id", "name", "tags")
orders = pl.read_parquet(f"{data}/orders.parquet").join(stores, on="store_id").sort("ordered_at")

# The best customer of the burger places that also sell ice cream.
from_chains = orders.filter(pl.col("tags").list.first() == LOVED, pl.col("tags").list.contains(OTHER))
own = orders.filter(user_id=from_chains["user_id"].mode().min())
user = own.select("user_id", "lat", "lon").row(-1, named=True)

ranker = LiveRanker.champion("FIN", "collections")
for tag in (LOVED, OTHER):
    answer = ranker.rank(**user, domain="restaurant", tag=tag, time=f"{ranker.manifest.as_of}T18:00", limit=5)
    print(f"\n{tag}, for {user['user_id']}")
    for place, ranked in enumerate(answer["stores"], 1):
        _, name, tags = stores.filter(store_id=ranked["store_id"]).row(0)
        print(f"  {place}. {name:<26} {len(own.filter(store_id=ranked['store_id'])):>3} orders   {', '.join(tags)}")

"""Shows one user's top stores in two collections, after `make demo-collections` has trained the model."""

import sys

import polars as pl

from uvr_core.serving.ranker import LiveRanker

LOVED, OTHER = "Burgers", "Ice cream"

data = f"{sys.argv[1]}/FIN"
stores = pl.read_parquet(f"{data}/stores.parquet").unique("store_id", keep="last").select("store_id", "name", "tags")
orders = pl.read_parquet(f"{data}/orders.parquet").join(stores, on="store_id").sort("ordered_at")

ranker = LiveRanker.champion("FIN", "collections")


def collection(own: pl.DataFrame, tag: str) -> pl.DataFrame:
    """Ranked for the user of these orders, at their last address."""
    user = own.select("user_id", "lat", "lon").row(-1, named=True)
    answer = ranker.rank(**user, domain="restaurant", tag=tag, time=f"{ranker.manifest.as_of}T18:00")
    ranked = pl.DataFrame(answer["stores"], {"store_id": pl.String})
    return ranked.join(stores, on="store_id", maintain_order="left")


# The best customer of the burger places that also sell ice cream, among those to whom an ice cream parlour delivers.
main_tag = pl.col("tags").list.first()
customers = orders.filter(main_tag == LOVED, pl.col("tags").list.contains(OTHER))["user_id"].value_counts()
histories = (orders.filter(user_id=user) for user in customers.sort("count", "user_id", descending=True)["user_id"])
own = next(own for own in histories if len(collection(own, OTHER).filter(main_tag == OTHER)))

for tag in (LOVED, OTHER):
    print(f"\n{tag}, for {own['user_id'][0]}")
    for place, (store_id, name, tags) in enumerate(collection(own, tag).head(5).rows(), 1):
        print(f"  {place}. {name:<26} {len(own.filter(store_id=store_id)):>3} orders   {', '.join(tags)}")

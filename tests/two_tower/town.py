"""A town with a planted pattern: each user loves one chain, but a nearby specialist in the chain's side collection."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from uvr_core.config import resolve_config
from uvr_core.stages.extract import extract

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MENUS = {
    "Burgers": "cheeseburgers and fries",
    "Ice cream": "gelato, sundaes and cones",
    "Pizza": "margheritas and calzones",
    "Salads": "green salad bowls",
    "Sushi": "nigiri and maki rolls",
    "Coffee": "espresso and cappuccino",
}
SIDE_OF = {"Burgers": "Ice cream", "Pizza": "Salads", "Sushi": "Coffee"}
SPECIALISTS, USERS, DAYS = 24, 300, 20
STEP = 0.005  # of longitude, between one house number and the next
START = datetime(2026, 3, 1, 12)


def stores():
    rows = [(f"{tag} {n}", f"Fresh {menu}.", [tag], n) for tag, menu in MENUS.items() for n in range(SPECIALISTS)]
    rows += [(f"{tag} chain", f"Fresh {MENUS[tag]}.", sorted([tag, side]), 0) for tag, side in SIDE_OF.items()]
    frame = pl.DataFrame(rows, ["store_id", "description", "tags", "lon"], orient="row")
    return frame.with_columns(lat=60.2, lon=24.9 + pl.col("lon") * STEP, domain=pl.lit("restaurant"))


def write_town(data, logged=True, baskets=True):
    rng, catalogue, sessions, slates, orders = np.random.default_rng(0), stores(), [], [], []
    members = dict(catalogue.explode("tags").group_by("tags").agg("store_id").rows())
    for number in range(USERS * 8):
        user, time = number % USERS, START + timedelta(DAYS * number // (USERS * 8), seconds=number)
        loved = list(SIDE_OF)[user % 3]
        tag = loved if rng.random() < 0.6 else SIDE_OF[loved]
        house = user // 3 % (SPECIALISTS - 2)
        wanted = f"{tag} chain" if tag == loved else f"{tag} {house + rng.integers(3)}"
        bought, basket = rng.random() < np.array([0.7, 0.85])
        place = {"session_id": f"s{number}", "user_id": f"u{user}", "lat": 60.2, "lon": 24.9 + (house + 1) * STEP}
        sessions.append(place | {"started_at": time, "domain": "restaurant", "tag": tag})
        if bought:
            orders.append(place | {"order_id": f"o{number}", "store_id": wanted, "ordered_at": time + timedelta(0, 60)})
        for store, luck in zip(members[tag], rng.random(len(members[tag])), strict=True):
            chosen = store == wanted
            slates.append((f"s{number}", store, True, chosen or luck < 0.03, chosen and basket, chosen and bought))
    columns = dict.fromkeys(("impressed", "clicked", "added_to_basket", "purchased"), pl.Boolean)
    slates = pl.DataFrame(slates, {"session_id": pl.String, "store_id": pl.String} | columns, orient="row")
    tables = {"stores": catalogue, "orders": pl.DataFrame(orders)}
    if logged:
        tables |= {"sessions": pl.DataFrame(sessions), "slates": slates if baskets else slates.drop("added_to_basket")}
    (data / "FIN").mkdir(parents=True)
    for name, table in tables.items():
        table.write_parquet(data / "FIN" / f"{name}.parquet")
    return data


def settings(**collections):
    return {
        "windows": {"train_days": 9, "max_train_days": 9, "test_days": 4, "holdout_trials": 0},
        "gate": {"min_trial_sessions": 20},
        "collections": {"enabled": True, "encoder": ENCODER, "width": 8, "negatives": 12} | collections,
    }


def extracted(data, folder, **collections):
    return extract(str(data), "FIN", None, resolve_config(settings(**collections), "FIN"), folder)


def request(tag, user="u0", **fields):
    """From beside the chains. u0 loves burgers."""
    place = {"lat": 60.2, "lon": 24.9 + STEP, "time": (START + timedelta(DAYS)).isoformat()}
    return {"country": "FIN", "domain": "restaurant", "user_id": user, "tag": tag, **place, **fields}

"""What people do, as the logs show it."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from tests.simulator.simulated import BASELINES, mrr
from uvr_core.simulator.market import Market
from uvr_core.simulator.sizes import SIZES


def test_purchase_types_have_plausible_shares(simulated):
    share = dict(simulated.orders.drop_nulls("session_id")["type"].value_counts(normalize=True).rows())
    assert 0.05 < share["cs"] < 0.10
    assert 0.30 < share["new"] < 0.40
    assert 0.50 < share["rec"] < 0.62


def test_some_sessions_buy_nothing_and_a_few_buy_twice(simulated):
    purchases = simulated.slates.group_by("session_id").agg(pl.col("purchased").sum())["purchased"]
    assert 0.1 < (purchases == 0).mean() < 0.3
    assert 0.005 < (purchases > 1).mean() < 0.04


def test_activity_is_heavy_tailed(simulated):
    orders = simulated.orders["user_id"].value_counts(sort=True)["count"]
    assert orders.head(len(orders) // 10).sum() > 0.3 * orders.sum()


def test_coffee_sells_in_the_morning_and_pizza_later(simulated):
    bought = simulated.candidates.filter("purchased").group_by(pl.col("tags").list.first())
    hour = dict(bought.agg(pl.col("started_at").dt.hour().median()).rows())
    assert hour["Coffee"] + 3 < hour["Pizza"]


def test_a_side_line_sells_badly_in_its_collection_even_to_the_stores_regulars(simulated):
    rows = simulated.candidates.filter(pl.col("tag").is_in(simulated.stores["tags"].list.first().implode()), "known")
    rate = dict(rows.group_by(pl.col("tag") == pl.col("tags").list.first()).agg(pl.col("purchased").mean()).rows())
    assert rate[False] < rate[True] / 2


@pytest.mark.parametrize("domain", ["restaurant", "retail"])
def test_the_production_ranker_is_competent(simulated, domain):
    scored = {name: mrr(simulated.candidates.filter(domain=domain), score) for name, score in BASELINES.items()}
    assert scored["production"]["new"] > scored["popularity over distance"]["new"]
    assert scored["production"]["rec"] >= scored["benchmark b"]["rec"]


def test_a_market_runs_under_any_ranker():
    def mean_distance(ranker):
        market = Market("FIN", SIZES["tiny"], 0, seed=0, end=date(2026, 6, 1))
        waves = (wave for day in range(7) for wave in market.run_day(day, ranker))
        return np.concatenate([wave.offers.distance_km[wave.reactions.purchased] for wave in waves]).mean()

    assert mean_distance(lambda offers: -offers.distance_km) + 0.5 < mean_distance(lambda offers: offers.distance_km)

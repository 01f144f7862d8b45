"""The tables agree with each other, and with what the docs promise of `tiny`."""

from datetime import date, timedelta

import polars as pl

from tests.simulator.simulated import KEYS
from uvr_core.data.opening_hours import open_spans


def test_keys_are_unique(simulated):
    assert simulated.orders["order_id"].is_unique().all()
    assert simulated.sessions["session_id"].is_unique().all()
    assert not simulated.slates.select(KEYS).is_duplicated().any()
    assert not simulated.stores.select("store_id", "valid_from").is_duplicated().any()
    assert set(simulated.slates["session_id"]) == set(simulated.sessions["session_id"])


def test_orders_span_the_period_and_sessions_its_last_part(simulated):
    day = simulated.orders["ordered_at"].dt.date()
    assert simulated.orders["ordered_at"].dtype.time_zone == "Europe/Helsinki"
    assert (day.min(), day.max()) == (date(2026, 3, 23), date(2026, 5, 31))
    assert (simulated.orders["session_id"].is_null() == (day < date(2026, 4, 6))).all()
    assert simulated.stores["valid_from"].dt.date().max() < date(2026, 6, 1)


def test_each_purchase_is_an_order_a_few_minutes_later(simulated):
    orders = simulated.orders.drop_nulls("session_id")
    assert orders.select(KEYS).sort(KEYS).equals(simulated.slates.filter("purchased").select(KEYS).sort(KEYS))
    both = orders.join(simulated.sessions, ["session_id", "user_id", "lat", "lon"])
    assert len(both) == len(orders)
    assert (both["ordered_at"] - both["started_at"]).is_between(timedelta(minutes=2), timedelta(minutes=12)).all()


def test_each_funnel_step_implies_the_one_before(simulated):
    steps = simulated.slates.select("impressed", "clicked", "added_to_basket", "purchased").to_numpy()
    assert (steps[:, 1:] <= steps[:, :-1]).all()
    assert (steps[:, 1:].sum(axis=0) < steps[:, :-1].sum(axis=0)).all()


def test_production_ranks_count_from_one(simulated):
    ranks = pl.col("production_rank")
    assert simulated.slates.select((ranks == ranks.rank("ordinal").over("session_id")).all()).item()


def test_candidates_are_listed_open_in_reach_and_on_topic(simulated):
    rows = simulated.candidates
    assert (rows["domain"] == rows["domain_store"]).all(ignore_nulls=False)
    assert (rows["distance_km"] <= rows["delivery_radius_km"]).all()
    assert (rows["opened_at"] <= rows["started_at"]).all()
    assert (rows["started_at"] < rows["closed_at"]).all()
    assert rows.drop_nulls("tag").select(pl.col("tags").list.contains(pl.col("tag")).all()).item()
    at = pl.col("started_at").dt
    minute = (at.weekday().cast(int) - 1) * 1440 + at.hour().cast(int) * 60 + at.minute()
    for hours, minute_of_week in rows.select("opening_hours", minute).unique().rows():
        assert any(start <= minute_of_week < end for start, end in open_spans(hours))


def test_stores_open_close_and_change(simulated):
    stores = simulated.stores.group_by("store_id").agg(
        pl.col("opened_at", "closed_at", "valid_from").min(), pl.col("rating", "assortment_size").n_unique()
    )
    assert (stores["valid_from"] < stores["opened_at"]).all()
    assert (stores["opened_at"] > simulated.orders["ordered_at"].min()).sum() >= 5
    assert stores["closed_at"].count() >= 2
    assert (stores["rating"] > 1).mean() > 0.5
    assert (stores["assortment_size"] > 1).mean() > 0.5


def test_any_two_weeks_hold_enough_trials_for_the_gate(simulated):
    trials = simulated.candidates.filter(type="new").unique("session_id")
    daily = trials.group_by("domain", "day").len().sort("day")
    fewest = daily.group_by("domain").agg(pl.col("len").rolling_sum(14).min())
    assert len(fewest) == 2
    assert fewest["len"].min() >= 150

"""Features against values worked by hand, and against plain loops on the tiny country."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tests.pipeline.country import extracted, write_tables
from uvr_core.clock import DAY
from uvr_core.config import resolve_config
from uvr_core.data.extract import extract_logs
from uvr_core.data.sessions import all_sessions, purchase_sessions
from uvr_core.features.candidates import Candidates
from uvr_core.features.definitions import FEATURES
from uvr_core.features.market import Market
from uvr_core.features.matrix import feature_matrix, feature_names
from uvr_core.features.replay import Replay
from uvr_core.geo import distance_km, unit_vectors
from uvr_core.ranker.rows import inclusion_chance
from uvr_core.terms import PURCHASE_TYPES

KM = 1 / 111.195  # of latitude
NOON = datetime(2026, 3, 16, 12)  # a Monday
STORES = pl.DataFrame(
    {
        "store_id": ["a", "b", "c", "far", "shut", "shop"],
        "lat": [60 + KM, 60 + 2 * KM, 60 - 3 * KM, 60 + 11 * KM, 60.0, 60.0],
        "lon": 25.0,
        "domain": ["restaurant"] * 5 + ["retail"],
        "tags": [["pizza"], ["pizza", "kebab"], ["sushi"], [], [], []],
        "opening_hours": [None, "24/7", "Mo 12:00-13:00", None, "Mo 10:00-12:00", None],
        "rating": 4.0,
        "price_level": [1, 3, 4, 2, 2, 2],
    }
)
ORDERS = [  # user, store, days before NOON
    ("ann", "a", 14),
    ("ann", "a", 7),
    ("bob", "a", 6),
    ("bob", "b", 5),
    ("bob", "b", 4),
    ("ann", "c", 1 / 24),
    ("ann", "b", 0),
]


def small_country(folder, settings=None, stores=STORES):
    rows = [(f"o{i}", user, store, NOON - timedelta(days), 60.0, 25.0) for i, (user, store, days) in enumerate(ORDERS)]
    orders = pl.DataFrame(rows, ["order_id", "user_id", "store_id", "ordered_at", "lat", "lon"], orient="row")
    data, config = (
        write_tables(folder / "data", {"stores": stores, "orders": orders}),
        resolve_config(settings or {}, "FIN"),
    )
    logs = extract_logs(str(data), "FIN", None, config, folder / "extract")
    [last] = Replay(logs, config.history_lag, 10).batches(all_sessions(logs).tail(1), "")
    return logs, config, last


def values(logged, name, logits=None):
    logits = np.zeros(len(logged.batch.store)) if logits is None else logits
    return feature_matrix(Candidates(logged.batch, logged.market, logits), [name])[:, 0]


def test_purchase_types_follow_equation_2(tmp_path):
    logs, _, _ = small_country(tmp_path)
    types = [PURCHASE_TYPES[kind] for kind in purchase_sessions(logs)["type"]]
    assert types == ["cs", "rec", "cs", "new", "rec", "new", "new"]


def test_a_slate_is_the_open_stores_of_the_domain_in_reach(tmp_path):
    _, _, last = small_country(tmp_path)
    assert last.market.catalogue.table.store_id[last.batch.store].tolist() == ["a", "b", "c"]


def test_anns_last_session_by_hand(tmp_path):
    _, _, last = small_country(tmp_path)
    expected = {
        "distance_km": [1, 2, 3],
        "distance_rank": [0, 1, 2],
        "orders": [2, 0, 1],
        "orders_7d": [1 / 4 + 1 / 2, 0, 2 ** (-1 / 168)],
        "days_since_order": [7, np.nan, 1 / 24],
        "days_since_trial": [14, np.nan, 1 / 24],
        "orders_since_order": [1, np.nan, 0],
        "user_trial_ratio": [2 / 3] * 3,
        "km_to_past_stores": [0, 1, 0],
        "recent_tag_affinity": [3 / 4, 3 / 8, 1],
        "last_tag_affinity": [0, 0, 2 ** (-1 / 96)],
        "user_stores": [2] * 3,
        "price_level_gap": [-1, 1, 2],
        # Statistics stop at midnight, before Ann's order from c.
        "store_lifetime_share": [3 / 5, 2 / 5, 0],
        "store_retention": [1 / 7, 1 / 6, 0],
    }
    for name, wanted in expected.items():
        np.testing.assert_allclose(values(last, name), wanted, atol=1e-3, err_msg=name)
    assert (values(last, "co_purchase") > 0).tolist() == [False, True, False]


def test_daily_histories_stop_at_midnight(tmp_path):
    _, _, last = small_country(tmp_path, {"history_lag": "daily"})
    assert values(last, "orders").tolist() == [2, 0, 0]


def test_the_normalised_logit_ignores_a_sessions_offset_and_unseen_stores(tmp_path):
    _, _, last = small_country(tmp_path)
    logits = np.log(np.array([1, 3, np.nan], dtype=np.float32))
    for offset in (0, 500):
        np.testing.assert_allclose(
            np.exp(values(last, "logit_normalised", logits + offset)), [0.25, 0.75, np.nan], 1e-3
        )


def test_a_rating_counts_only_when_dated_or_declared_static(tmp_path):
    def features(name, **options):
        logs, config, last = small_country(tmp_path / name, **options)
        return feature_names(logs.manifest, config), last

    assert "stores.rating" not in features("undated")[0]
    assert "stores.rating" in features("static", settings={"static_store_columns": ["rating"]})[0]
    states = [(1.0, NOON - timedelta(30)), (2.0, NOON - timedelta(1)), (3.0, NOON - timedelta(hours=1))]
    names, last = features("dated", stores=pl.concat(STORES.with_columns(rating=r, valid_from=t) for r, t in states))
    assert "stores.rating" in names
    assert values(last, "stores.rating").tolist() == [2, 2, 2]


@pytest.fixture(scope="module")
def simulated(tiny, tmp_path_factory):
    logs = extracted(tiny, tmp_path_factory.mktemp("features")).logs
    sessions = all_sessions(logs).filter(day=date(2026, 5, 30).toordinal(), domain=0)
    replay = Replay(logs, "live", 10)
    return logs, replay, next(replay.batches(sessions, ""))


def everything(logged, rows=None, market=None):
    logits = np.sin(logged.batch.store).astype(np.float32)
    return feature_matrix(Candidates(logged.batch, market or logged.market, logits, rows), list(FEATURES))


def test_features_equal_plain_loops_over_the_logs(simulated):
    logs, _, logged = simulated
    found = pl.from_numpy(everything(logged), list(FEATURES), orient="row")
    midnight, places = logs.clock.midnight(logged.market.day), logged.market.catalogue.places
    for row in range(0, len(found), 23):
        session, store = logged.sessions.row(logged.batch.session[row], named=True), logged.batch.store[row]
        own = (pl.col("user") == session["user"]) & (pl.col("time") < session["time"])
        age = (session["time"] - pl.col("time")) / DAY
        past = logs.orders.filter(own)
        clicks, last_order = logs.clicks.filter(own, store=store), past["time"].max() or 0
        area = logs.orders.filter(pl.col("time") < midnight, cell=session["cell"])
        area = area.with_columns(weight=0.5 ** ((midnight - pl.col("time")) / DAY / 60))
        slate = logged.batch.store[logged.batch.session == logged.batch.session[row]]
        here = unit_vectors(session["lat"], session["lon"])
        expected = {
            "user_orders": len(past),
            "orders_45d": past.filter(store=store).select((0.5 ** (age / 45)).sum()).item(),
            "clicks_14d": clicks.select((0.5 ** (age / 14)).sum()).item(),
            "clicks_since_order": clicks.filter(pl.col("time") > last_order).select((0.5 ** (age / 3)).sum()).item(),
            "area_8_share": area.filter(store=store)["weight"].sum() / (area["weight"].sum() + 2),
            "distance_rank": (distance_km(places[slate], here) < distance_km(places[store], here)).sum(),
        }
        assert found.select(list(expected)).row(row, named=True) == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_a_sessions_features_do_not_depend_on_its_batch_or_on_which_rows_are_kept(simulated):
    _, replay, logged = simulated
    whole = everything(logged)
    rows = np.arange(0, len(whole), 3)
    np.testing.assert_array_equal(everything(logged, rows), whole[rows])
    for number in (0, 7, len(logged.batch) - 1):
        [alone] = replay.batches(logged.sessions[number], "")
        np.testing.assert_array_equal(everything(alone), whole[logged.batch.session == number])


def test_a_stored_market_gives_the_same_features(simulated):
    _, _, logged = simulated
    stored = Market.from_bytes(logged.market.to_bytes())
    np.testing.assert_array_equal(everything(logged, market=stored), everything(logged))


def test_sampling_keeps_every_known_store(simulated):
    _, _, logged = simulated
    chance = inclusion_chance(Candidates(logged.batch, logged.market, np.zeros(len(logged.batch.store))), negatives=4)
    assert (chance[logged.known()] == 1).all()
    assert 0 < chance.min() < 0.3


def test_one_stores_dates_do_not_vouch_for_the_others_ratings(tmp_path):
    stores = STORES.with_columns(valid_from=pl.when(store_id="a").then(NOON - timedelta(30)))
    _, _, last = small_country(tmp_path, stores=stores)
    np.testing.assert_array_equal(values(last, "stores.rating"), [4, np.nan, np.nan])

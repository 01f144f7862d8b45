"""Logged sessions, replayed through HTTP, get the scores of `uvr score`."""

import random
import shutil
from dataclasses import fields
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from tests.serving.harness import altered, extracted, iso
from uvr_core.clock import MINUTE
from uvr_core.data.sessions import all_sessions, between
from uvr_core.features.replay import Replay
from uvr_core.serving.batch import StoreNumbers, session_batch
from uvr_core.serving.messages import RankRequest
from uvr_core.stages.publish import publish
from uvr_core.stages.score import score_sessions
from uvr_core.terms import DOMAINS

SESSIONS_A_DAY = 45


def logged_events(logs, since, rng):
    """The events from an instant on, as the apps would have sent them, each with the time at which it is due."""
    users, stores = logs.users["user_id"], logs.stores["store_id"].unique(maintain_order=True)
    recent = pl.col("time") >= since
    for order in logs.orders.filter(recent).iter_rows(named=True):
        yield order["time"], {
            **{"type": "purchase", "id": order["order_id"], "time": iso(order["time"])},
            **{"user_id": users[order["user"]], "store_id": stores[order["store"]]},
            **{name: order[name] for name in ("lat", "lon", "basket_value")},
        }  # fmt: skip
    for number, (user, store, start) in enumerate(logs.clicks.filter(recent).select("user", "store", "time").rows()):
        for tap in range(rng.choice([1, 1, 2])):
            yield start, {
                **{"type": "click", "id": f"{number}-{tap}", "user_id": users[user], "store_id": stores[store]},
                **{"time": iso(start + rng.randrange(10 * MINUTE)), "session_started_at": iso(start)},
            }  # fmt: skip


def request_of(session, logs, slates):
    request = {"country": "FIN", "domain": DOMAINS[session["domain"]], "time": iso(session["time"])}
    request |= {"user_id": logs.users["user_id"][session["user"]], "lat": session["lat"], "lon": session["lon"]}
    if slates is not None:
        slate = slates.filter(session=session["session"])
        store_id = logs.stores["store_id"].unique(maintain_order=True).gather(slate["store"])
        request["candidates"] = slate.select("delivery_price", store_id=store_id).reverse().to_dicts()
    return request


def replay(client, days, bundles, seed):
    """The largest difference in score, over sessions of the first two days.

    Events arrive shuffled and repeated. Half of the second day's come before its snapshot, and the first day's come
    again after it.
    """
    rng, truth = random.Random(seed), days[-1]
    logs, first = truth.logs, days[0].logs.manifest.as_of
    offline = pl.concat(score_sessions(logs, truth.config, bundles, first, logs.manifest.as_of))
    events = list(logged_events(logs, logs.clock.midnight(first), rng))
    differences = []
    for day in days[:-1]:
        today = day.logs.manifest.as_of
        publish(day)
        end = logs.clock.midnight(today + timedelta(1))
        due = [event for time, event in events if time < end or rng.random() < 0.5]
        due += rng.sample(due, len(due) // 3)
        rng.shuffle(due)
        for start in range(0, len(due), 300):
            client.post("/v1/events", json={"country": "FIN", "events": due[start : start + 300]}).raise_for_status()

        sessions = between(all_sessions(logs), today, today + timedelta(1))
        returning = sessions.filter(~pl.col("user").is_first_distinct())  # only live events can get these right
        assert len(returning)
        chosen = pl.concat([returning.head(SESSIONS_A_DAY // 2), sessions.sample(SESSIONS_A_DAY // 2, seed=seed)])
        slates = logs.slates(today) if logs.manifest.has_slates else None
        for session in chosen.iter_rows(named=True):
            answer = client.post("/v1/rank", json=request_of(session, logs, slates)).raise_for_status().json()
            served = {store["store_id"]: store["score"] for store in answer["stores"]}
            expected = dict(offline.filter(session_id=session["session_id"]).select("store_id", "score").rows())
            assert served.keys() == expected.keys()
            assert list(served.values()) == sorted(served.values(), reverse=True)
            differences += [abs(served[store] - expected[store]) for store in served]
    return max(differences)


@pytest.mark.parametrize(("lag", "seed"), [("live", 0), ("daily", 1)])
def test_logged_slates(country, store, start, tmp_path, lag, seed):
    bundles = {domain: altered(b, tmp_path / domain, history_lag=lag) for domain, b in country.bundles.items()}
    assert replay(start(*bundles.values()), country.days, bundles, seed) < 1e-4


def test_the_replay_notices_lost_events(country, start, monkeypatch):
    client = start(*country.bundles.values())
    monkeypatch.setattr(client.champions.store, "add", lambda *_: None)
    assert replay(client, country.days[1:], country.bundles, 0) > 1e-2


@pytest.fixture(scope="module")
def orders_only(country, tmp_path_factory):
    """Without order ids either, so a purchase is found in a snapshot by its store and time."""
    folder = tmp_path_factory.mktemp("orders-only")
    (folder / "FIN").mkdir()
    shutil.copy(country.data / "FIN/stores.parquet", folder / "FIN")
    orders = pl.read_parquet(country.data / "FIN/orders.parquet")
    orders.drop("order_id", "session_id").write_parquet(folder / "FIN/orders.parquet")
    return [extracted(folder, folder / str(i), day.logs.manifest.as_of) for i, day in enumerate(country.days)]


def test_orders_only(country, orders_only, store, start):
    assert replay(start(*country.bundles.values()), orders_only, country.bundles, 2) < 1e-4


def test_a_purchase_logged_without_its_id_counts_once(orders_only, store, start, country, regular):
    publish(orders_only[0])
    client = start(country.bundles["restaurant"])
    before = client.post("/v1/rank", json=regular).json()
    sent = [event for _, event in logged_events(orders_only[0].logs, 0, random.Random(0))]
    own = [event | {"id": f"shop-{event['id']}"} for event in sent if event["user_id"] == regular["user_id"]]
    client.post("/v1/events", json={"country": "FIN", "events": own}).raise_for_status()
    assert own
    assert client.post("/v1/rank", json=regular).json() == before


def test_histories_past_the_limits_are_cut_alike(country, store, start, monkeypatch):
    """Compares the models' inputs, which tell apart more than the scores of a small model do."""
    for module in ("features.replay", "serving.snapshot", "serving.live", "serving.batch"):
        monkeypatch.setattr(f"uvr_core.{module}.MAX_PURCHASES", 4)
        monkeypatch.setattr(f"uvr_core.{module}.MAX_CLICKS", 5)
    logs, today = country.days[-1].logs, country.days[1].logs.manifest.as_of
    sessions = between(all_sessions(logs), today, logs.manifest.as_of).unique("user", keep="last").sort("time").tail(40)
    events = list(logged_events(logs, logs.clock.midnight(today - timedelta(1)), random.Random(0)))
    publish(country.days[0])  # a day late
    client, cut = start(), 0
    for logged in Replay(logs, "live", 10).batches(sessions, ""):
        for number, session in enumerate(logged.sessions.iter_rows(named=True)):
            request = RankRequest(**request_of(session, logs, None))
            own = [e for time, e in reversed(events) if e["user_id"] == request.user_id and time < session["time"]]
            client.post("/v1/events", json={"country": "FIN", "events": own}).raise_for_status()
            view = store.view("FIN", request.user_id)
            served = session_batch(request, view, StoreNumbers(view.snapshot), "live", [])
            for name, offsets in (("purchases", logged.batch.purchase_offsets), ("clicks", logged.batch.click_offsets)):
                expected = getattr(logged.batch, name)[offsets[number] : offsets[number + 1]]
                for field in fields(expected):
                    np.testing.assert_array_equal(*(getattr(x, field.name) for x in (getattr(served, name), expected)))
            cut += len(served.clicks) == 5 and bool(own)
    assert cut > 3

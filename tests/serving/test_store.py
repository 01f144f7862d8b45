"""Snapshots, events and deletions, on both backends."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import orjson
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from uvr_core.clock import DAY, HOUR, MINUTE, SECOND, Clock
from uvr_core.errors import ConfigError
from uvr_core.features.catalogue import Catalogue
from uvr_core.features.market import Markets
from uvr_core.sequences.batch import MAX_CLICKS, MAX_PURCHASES
from uvr_core.serving.backend import Change, OnlineStoreError
from uvr_core.serving.live import DAYS_KEPT_UNLOGGED, Event, unlogged
from uvr_core.serving.snapshot import CLICK, PURCHASE, Head, History, Snapshot, user_key
from uvr_core.serving.store import NoSnapshotError, OnlineStore, now

FIRST_DAY = date(2026, 3, 1)
MIDNIGHT = Clock("UTC").midnight(FIRST_DAY)
NOON = MIDNIGHT + 12 * HOUR
A, B = "s00-0000", "s00-0001"  # rows 0 and 1 of the catalogue


@pytest.fixture(scope="module")
def snapshot_of(country):
    logs = country.days[0].logs
    market = Markets(logs, 10).on(logs.manifest.as_of)

    def made(day, code="FIN"):
        fixed = {"timezone": "UTC", "anonymous_user_ids": ["guest"]}
        return Snapshot(Head(country=code, as_of=FIRST_DAY + timedelta(day), published_at=now(), **fixed), market)

    return made


def purchase(order_id, time=NOON, store_id=A):
    return Event(time, order_id, "purchase", store_id, 60.2, 24.9)


def click(click_id, time=NOON, store_id=A, at_session_start=True):
    return Event(time, click_id, "click", store_id, at_session_start=at_session_start)


def logged(*events, user="u"):
    """The histories of a snapshot that has these events."""

    def records(kind, dtype):
        own = sorted(event for event in events if event.kind == kind)
        table = np.zeros(len(own), dtype)
        table["time"], table["store"] = [e.time for e in own], [(A, B).index(e.store_id) for e in own]
        return table

    order_ids = orjson.dumps([event.id for event in sorted(events) if event.kind == "purchase"])
    return [(user_key(user), History(records("purchase", PURCHASE), records("click", CLICK), order_ids))]


def counted(store, user="u", code="FIN"):
    """The order ids, and the times of the clicks, that a request would see."""
    view = store.view(code, user)
    assert not view.degraded
    purchases, clicks = unlogged(view.events, view.history, view.snapshot)
    return (
        sorted(view.history.order_ids + [event.id for event in purchases]),
        sorted(view.history.clicks["time"].tolist() + [event.time for event in clicks]),
    )


def snapshots_held(store):
    return [space.split(":")[2][:10] for space in store._backend.spaces("FIN:snapshot:")]


def meanwhile(action, histories):
    """Histories during whose writing something else happens."""
    yield from ((f"filler-{i}", histories[0][1]) for i in range(250))
    action()
    yield from histories


def test_a_country_without_a_snapshot_is_refused(store):
    for call in (store.view, store.delete_user):
        with pytest.raises(NoSnapshotError, match="no snapshot of FIN"):
            call("FIN", "u")


def test_an_older_snapshot_never_replaces_a_newer_and_old_ones_go(store, snapshot_of):
    assert store.publish(snapshot_of(1), logged(purchase("1")))
    assert store.publish(snapshot_of(2), logged(purchase("2")))
    assert store.publish(snapshot_of(2), logged(purchase("2, corrected")))
    assert store.publish(snapshot_of(0, "FINX"), logged(purchase("elsewhere")))
    assert not store.publish(snapshot_of(1), logged(purchase("1")))
    assert counted(store) == (["2, corrected"], [])
    assert counted(store, code="FINX") == (["elsewhere"], [])
    assert snapshots_held(store) == ["2026-03-03"]


def test_a_broken_off_snapshot_never_shows_and_is_cleared_later(store, snapshot_of):
    store.publish(snapshot_of(0), logged(purchase("0")))
    with pytest.raises(ZeroDivisionError):
        store.publish(snapshot_of(1), meanwhile(lambda: 1 / 0, logged(purchase("1"))))
    assert store.view("FIN", "u").snapshot.head.as_of == FIRST_DAY
    assert counted(store) == (["0"], [])
    store.publish(snapshot_of(2), logged())
    assert snapshots_held(store) == ["2026-03-03"]


@pytest.mark.parametrize(("slow", "quick"), [(1, 2), (2, 1)])
def test_of_two_publishers_at_once_the_newer_wins_whole(store, snapshot_of, slow, quick):
    def other():
        OnlineStore.open().publish(snapshot_of(quick), meanwhile(list, logged(purchase(str(quick)))))

    assert store.publish(snapshot_of(slow), meanwhile(other, logged(purchase(str(slow))))) == (slow > quick)
    assert counted(store) == (["2"], [])
    assert snapshots_held(store) == ["2026-03-03"]
    assert len(dict(store._backend.scan(*store._backend.spaces("FIN:snapshot:")))) == 250 + 3


def test_a_snapshot_that_the_database_loses_is_not_taken_for_an_empty_one(store, snapshot_of):
    def lose():
        store._backend.drop(store._backend.spaces("FIN:snapshot:")[-1])

    store.publish(snapshot_of(0), logged(purchase("0")))
    with pytest.raises(OnlineStoreError, match="lost the snapshot"):
        store.publish(snapshot_of(1), meanwhile(lose, logged(purchase("1"))))
    assert counted(store) == (["0"], [])
    lose(), lose()
    assert store.view("FIN", "u").degraded


def test_a_store_column_outlives_its_export(store, snapshot_of):
    first, second = snapshot_of(0), snapshot_of(1)
    without = replace(second.market, catalogue=Catalogue(second.market.catalogue.frame.drop("rating")))
    store.publish(first, [])
    store.publish(replace(second, market=without), [])
    ratings = (snapshot.market.catalogue.numbers["rating"] for snapshot in (store.snapshot("FIN"), first))
    np.testing.assert_array_equal(*ratings)


def test_a_later_format_is_refused(store, snapshot_of):
    head = snapshot_of(0).head.model_copy(update={"format_version": 99})
    store._backend.commit([Change({("heads", "FIN"): head.to_bytes()})])
    with pytest.raises(OnlineStoreError, match="needs a newer release"):
        store.publish(snapshot_of(1), [])


def test_the_first_event_with_an_id_stands(store, snapshot_of):
    store.publish(snapshot_of(0), [])
    store.add("FIN", {"u": [purchase("1"), click("1")]})
    store.add("FIN", {"u": [purchase("1", NOON + HOUR, B), click("1", NOON + HOUR, B)]})
    assert store.view("FIN", "u").events == [click("1"), purchase("1")]


@pytest.mark.parametrize(
    ("sent", "clicks"),
    [
        (click("the same session"), 1),
        (click("finer than the logs", NOON + SECOND // 2), 1),
        (click("the next session", NOON + MINUTE), 2),
        (click("another store", store_id=B), 2),
        (click("during the session", NOON + 29 * MINUTE, at_session_start=False), 1),
        (click("after it", NOON + 31 * MINUTE, at_session_start=False), 2),
        (click("before it", NOON - MINUTE, at_session_start=False), 2),
    ],
    ids=lambda value: getattr(value, "id", None),
)
def test_a_click_is_found_in_the_logs_by_its_session(store, snapshot_of, sent, clicks):
    store.publish(snapshot_of(0), [])
    store.add("FIN", {"u": [sent]})
    store.publish(snapshot_of(1), logged(click("")))
    assert len(counted(store)[1]) == clicks
    assert len(store.view("FIN", "u").events) == clicks - 1


def test_two_orders_at_one_store_and_time_are_two(store, snapshot_of):
    store.publish(snapshot_of(1), logged(purchase("1")))
    store.add("FIN", {"u": [purchase("2")]})
    assert counted(store) == (["1", "2"], [])


def test_growth_is_bounded(store, snapshot_of):
    store.publish(snapshot_of(0), [])
    events = [make(str(i), NOON + i * SECOND) for i in range(MAX_PURCHASES + 50) for make in (purchase, click)]
    store.add("FIN", {"u": events[::-1], "Guest": events})
    assert [len(kept) for kept in counted(store)] == [MAX_PURCHASES, MAX_CLICKS]
    assert store.view("FIN", "u").events[-1] == events[-2]
    assert counted(store, "Guest") == ([], [])

    for day, survives in ((100, True), (99 + DAYS_KEPT_UNLOGGED, True), (100 + DAYS_KEPT_UNLOGGED, False)):
        store.publish(snapshot_of(day), [])
        assert bool(list(store._backend.scan("FIN:live"))) == survives


def test_writers_and_publishers_at_once_lose_and_double_nothing(store, snapshot_of):
    store.publish(snapshot_of(0), [])
    sent = [purchase(f"{i:03}", NOON + i) for i in range(120)]

    def send(event):
        store.add("FIN", {"u": [event]})
        assert counted(store)[0].count(event.id) == 1

    with ThreadPoolExecutor(4) as pool:
        sending = pool.map(send, sent)
        for day in range(1, 6):
            OnlineStore.open().publish(snapshot_of(day), logged(*sent[: 20 * day : 2]))
        list(sending)
    assert counted(OnlineStore.open()) == ([event.id for event in sent], [])


def test_a_deleted_user_stays_deleted_and_may_return(store, snapshot_of):
    past = [purchase("logged"), click("logged")]
    store.publish(snapshot_of(1), logged(*past) + logged(*past, user="other"))
    store.add("FIN", {"u": [purchase("live", NOON + DAY)]})
    store.delete_user("FIN", "u")
    store.add("FIN", {"u": [purchase("late", NOON + DAY)]})
    store.publish(snapshot_of(2), logged(*past, purchase("live", NOON + DAY)) + logged(*past, user="other"))
    assert counted(store) == ([], [])
    assert spaces_that_hold(store, "u") == ["FIN:deleted"]
    assert counted(store, "other") == (["logged"], [NOON])

    back = purchase("back", now())
    store.add("FIN", {"u": [back]})
    assert counted(store) == (["back"], [])
    store.publish(snapshot_of(3), logged(*past, back))
    assert counted(store) == (["back"], [])


def test_a_deletion_reaches_a_snapshot_that_is_being_written(store, snapshot_of):
    store.publish(snapshot_of(0), [])
    store.publish(snapshot_of(1), meanwhile(lambda: store.delete_user("FIN", "u"), logged(purchase("1"))))
    assert spaces_that_hold(store, "u") == ["FIN:deleted"]


def test_a_deletion_covers_an_event_from_a_fast_clock(store, snapshot_of):
    early = purchase("1", now() + MINUTE)
    store.publish(snapshot_of(0), [])
    store.add("FIN", {"u": [early]})
    store.delete_user("FIN", "u")
    store.publish(snapshot_of(1), logged(early))
    assert counted(store) == ([], [])


def spaces_that_hold(store, user):
    return [space for space in store._backend.spaces("FIN:") if store._backend.read([(space, user_key(user))])[0]]


EVENTS = [make(f"{i}", NOON + i // 2 * HOUR, (A, B)[i % 2]) for i in range(4) for make in (purchase, click)]
SOME = st.lists(st.sampled_from(EVENTS), max_size=4)
CODES = (f"C{number}" for number in itertools.count())


@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck), database=None)
@given(st.lists(st.tuples(st.sampled_from(["send", "send", "publish", "publish", "delete"]), SOME), max_size=8))
def test_any_interleaving_counts_the_union_of_what_was_sent_and_logged(store, snapshot_of, steps):
    code, sent, in_logs, deleted = next(CODES), set(), set(), False
    store.publish(snapshot_of(0, code), [])
    for day, (step, events) in enumerate(steps, 1):
        if step == "send":
            store.add(code, {"u": events})
            sent.update(events)
        elif step == "publish":
            in_logs.update(events)
            store.publish(snapshot_of(day, code), logged(*in_logs))
        else:
            store.delete_user(code, "u")
            deleted = True
        union = [] if deleted else sorted(sent | in_logs)
        expected = [e.id for e in union if e.kind == "purchase"], [e.time for e in union if e.kind == "click"]
        assert counted(store, code=code) == expected


def test_the_embedded_store_is_private_and_refused_in_a_pod(home, snapshot_of, monkeypatch):
    OnlineStore.open().publish(snapshot_of(0), [])
    assert {path.stat().st_mode & 0o077 for path in home.glob("online.db*")} == {0}
    monkeypatch.setenv("UVR_IN_POD", "true")
    with pytest.raises(ConfigError, match="UVR_ONLINE_STORE"):
        OnlineStore.open()


def test_errors_hold_no_password(shared_redis, monkeypatch):
    for url in ("sqlite://me:hunter2@", shared_redis.url.replace("//", "//me:hunter2@")):
        monkeypatch.setenv("UVR_ONLINE_STORE", url)
        with pytest.raises((ConfigError, OnlineStoreError), match="UVR_ONLINE_STORE") as caught:
            OnlineStore.open().heads()
        assert "hunter2" not in str(caught.value)

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient

from tests.registry.versions import add_champion, add_version
from uvr_core.registry import lock
from uvr_core.registry.audit import trail
from uvr_core.registry.champion import Champion, ChampionChanged
from uvr_core.registry.models import Registry
from uvr_core.registry.tracking import RegistryError


@pytest.fixture
def champion(registry):
    return Champion(registry, "FIN", "retail")


def test_a_backfill_never_replaces_a_newer_champion(registry, champion):
    add_champion(registry, 9)
    assert "is newer" in champion.offer(add_version(registry, 8), 1, started_at=time.time())
    assert champion.standing().champion == 1


def test_within_a_day_the_run_that_began_last_wins(registry, champion):
    first, corrected, slow = (add_version(registry, 1, key) for key in "abc")
    assert champion.offer(first, None, started_at=10) is None
    assert champion.offer(corrected, 1, started_at=30) is None
    assert "is newer" in champion.offer(slow, 2, started_at=20)
    assert champion.offer(corrected, 2, started_at=50) is None
    assert "is newer" in champion.offer(slow, 2, started_at=40)


def test_a_verdict_against_another_champion_does_not_count(registry, champion):
    add_champion(registry, 1)
    add_champion(registry, 2)
    with pytest.raises(ChampionChanged):
        champion.offer(add_version(registry, 3), judged_against=1, started_at=3)
    assert champion.standing().champion == 2


def test_a_rollback_pins_until_released_and_its_victim_stays_out(registry, champion):
    add_champion(registry, 1)
    bad = add_champion(registry, 2)
    champion.roll_back(None, "orders fell")
    later = add_version(registry, 3)
    assert "version 1 is pinned" in champion.offer(later, 1, started_at=3)
    champion.release("fixed")
    assert champion.offer(bad, 1, started_at=4) == "it was rolled back"
    assert champion.offer(later, 1, started_at=5) is None
    moves = [(entry.action, entry.after) for entry in trail(registry.tracking, champion.name)]
    assert moves == [("promote", 1), ("promote", 2), ("rollback", 1), ("release", 1), ("promote", 3)]


def test_racing_runs_leave_the_newest_day_live(registry, champion, monkeypatch):
    """The older a run, the longer it dawdles between its check and its move, so that without the lock it would win."""
    versions, move = [add_version(registry, day) for day in (1, 2, 3)], MlflowClient.set_registered_model_alias

    def slow_move(client, name, alias, version):
        time.sleep(0.3 * (3 - int(version)))
        move(client, name, alias, version)

    def run(version):
        own = Champion(Registry(), "FIN", "retail")
        while True:
            with suppress(ChampionChanged):
                return own.offer(version, own.standing().champion, started_at=1)

    monkeypatch.setattr(MlflowClient, "set_registered_model_alias", slow_move)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run, versions))
    assert champion.standing().champion == 3


class Killed(BaseException):
    pass


def test_a_kill_at_any_write_leaves_a_whole_champion_and_a_rerun_finishes(registry, champion, monkeypatch, tmp_path):
    writes = [name for name in dir(MlflowClient) if name.startswith(("create_", "set_", "delete_", "log_artifacts"))]
    add_champion(registry, 1)

    def until_killed(write, budget):
        def call(*arguments, **options):
            if next(budget, None) is None:
                raise Killed
            return write(*arguments, **options)

        return call

    for day in itertools.count(2):
        before = champion.standing().champion
        with monkeypatch.context() as patch, suppress(Killed):
            budget = iter(range(day - 2))
            for name in writes:
                patch.setattr(MlflowClient, name, until_killed(getattr(MlflowClient, name), budget))
            add_champion(registry, day)
            break
        live = champion.standing().champion
        assert registry.download("FIN", "retail", live, tmp_path / str(day)).manifest.as_of.day in (day - 1, day)
        assert live == before or trail(registry.tracking, champion.name)[-1].after == live
        with monkeypatch.context() as patch:
            patch.setattr(lock, "time", _an_hour_on())
            assert add_champion(registry, day).number == champion.standing().champion == day
    assert day > 12


def test_one_waiter_at_a_time_takes_over_from_a_dead_holder(registry, monkeypatch):
    with registry.tracking.reach() as client, monkeypatch.context() as patch:
        patch.setattr("mlflow.store.model_registry.sqlalchemy_store.get_current_time_millis", lambda: 1)
        client.create_registered_model("lock-uvr-FIN", description="dead")
    assert lock._acquire(client, "lock-uvr-FIN", "first") == ["lock-uvr-FIN", "lock-uvr-FIN-after-dead"]
    assert lock._acquire(client, "lock-uvr-FIN", "second") is None


def test_a_holder_that_stalled_may_not_write(registry, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.2)
    with lock.country_lock(registry.tracking, "FIN") as require_held:
        time.sleep(0.2)
        with pytest.raises(RegistryError, match="too slow"):
            require_held()


def _an_hour_on():
    """A clock by which every lock that exists now has expired."""
    return SimpleNamespace(time=lambda: time.time() + 3600, monotonic=time.monotonic, sleep=time.sleep)

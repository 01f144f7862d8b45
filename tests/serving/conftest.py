from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import pytest
import redis
from fastapi.testclient import TestClient

from tests.programs import program
from tests.serving.harness import extracted, redis_server, trained
from uvr_core.registry.models import Registry
from uvr_core.serving.app import create_app
from uvr_core.serving.champions import Champions
from uvr_core.serving.copies import Copies
from uvr_core.serving.ranker import LiveRanker
from uvr_core.serving.store import OnlineStore
from uvr_core.simulator.simulate import simulate
from uvr_core.simulator.sizes import DEFAULT_END

PATIENT_S = 30  # a busy test machine must not look like an outage


@dataclass
class Country:
    """A simulated country, extracted on three days in a row, with models trained on the first."""

    data: Path
    days: list
    bundles: dict


@pytest.fixture(scope="session")
def country(tmp_path_factory):
    folder = tmp_path_factory.mktemp("country")
    simulate(str(folder / "data"), "FIN", "tiny")
    days = [extracted(folder / "data", folder / f"{ago}", DEFAULT_END - timedelta(ago)) for ago in (2, 1, 0)]
    return Country(folder / "data", days, trained(days[0], folder / "trained"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("UVR_ONLINE_STORE", "UVR_API_TOKEN", "UVR_HOST", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("UVR_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def redis_program():
    return program("redis-server", "valkey-server")


@pytest.fixture(scope="session")
def shared_redis(redis_program, tmp_path_factory):
    with redis_server(redis_program, tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def store(request, home, monkeypatch):
    """An empty online store of each kind, which `publish` also finds."""
    if request.param == "redis":
        url = request.getfixturevalue("shared_redis").url
        with redis.Redis.from_url(url) as client:
            client.flushall()
        monkeypatch.setenv("UVR_ONLINE_STORE", url)
    return OnlineStore.open(PATIENT_S)


@pytest.fixture
def start(home):
    """Starts the service in this process, with the given bundles or else from MLflow, and polls once."""

    def started(*bundles, token=None, deadline_s=PATIENT_S, only=None):
        store = OnlineStore.open(deadline_s)
        champions = Champions(Registry(), store, Copies(home / "serving"), only)
        champions.restore()
        champions.refresh_models()
        for bundle in bundles:
            champions.rankers[bundle.manifest.country, bundle.manifest.domain] = LiveRanker(bundle, 1, store)
        champions.refresh_snapshots()
        client = TestClient(create_app(champions, token), base_url="http://127.0.0.1")
        client.champions = champions
        return client

    return started


@pytest.fixture(scope="session")
def regular(country):
    """A request by the user with the most orders, at dinner time on the first day."""
    logs = country.days[0].logs
    user = logs.orders["user"].mode().min()
    last = logs.orders.filter(user=user).row(-1, named=True)
    place = {"lat": last["lat"], "lon": last["lon"], "time": f"{logs.manifest.as_of}T18:00:00"}
    return {"country": "FIN", "domain": "restaurant", "user_id": logs.users["user_id"][user], **place}

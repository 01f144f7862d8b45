"""Following the champion, and outliving what fails."""

import json
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import urlsplit

import httpx
import pytest
from click.testing import CliRunner

from tests.processes import wait_until
from tests.programs import program
from tests.serving.harness import altered, promote, redis_server, uvr_serve
from uvr_cli.main import main
from uvr_core.registry.models import BUNDLE_PATH
from uvr_core.serving.store import OnlineStore
from uvr_core.stages.publish import publish


@pytest.fixture
def bundle(country, registry, tmp_path):
    """Version 1, which is the champion."""
    promote(country.bundles["restaurant"], tmp_path / "v1")
    return country.bundles["restaurant"]


def ranked(client, request):
    return client.post("/v1/rank", json=request).raise_for_status().json()


def test_it_is_ready_once_a_champion_and_a_snapshot_arrive(country, registry, start, regular, tmp_path):
    client = start()
    assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)
    promote(country.bundles["restaurant"], tmp_path / "v1")
    client.champions.refresh_models()
    assert client.get("/readyz").status_code == 503
    assert "no snapshot of FIN" in client.post("/v1/rank", json=regular).json()["detail"]
    publish(country.days[0])
    assert ranked(client, regular)["model_version"] == 1
    assert client.get("/readyz").status_code == 200


def test_one_process_serves_many_countries_apart(country, bundle, start, regular, tmp_path):
    publish(country.days[0])
    store = OnlineStore.open()
    snapshot = store.snapshot("FIN")
    store.publish(replace(snapshot, head=snapshot.head.model_copy(update={"country": "EST"})), [])
    promote(altered(bundle, tmp_path / "EST", country="EST"), tmp_path / "EST-v1")
    client = start()
    assert ranked(client, regular | {"country": "EST"}) == ranked(client, regular | {"user_id": None})
    assert ranked(client, regular | {"country": "EST"}) != ranked(client, regular)
    assert start(only=["EST"]).champions.servable == [("EST", "restaurant")]


@pytest.mark.parametrize("fault", ["damaged", "store column", "time zone"])
def test_a_bad_champion_is_refused_and_the_old_one_stays(country, bundle, start, regular, tmp_path, fault, caplog):
    publish(country.days[0])
    client = start()
    changes = {
        "store column": {"features": [*bundle.manifest.features[:-1], "stores.michelin_stars"]},
        "time zone": {"timezone": "Asia/Tokyo"},
    }
    promote(altered(bundle, tmp_path / "bad", **changes.get(fault, {})), tmp_path / "v2")
    if fault == "damaged":
        (tmp_path / "v2" / BUNDLE_PATH / "ranker.cbm").write_bytes(bundle.ranker.read_bytes()[:-1])
    client.champions.refresh_models()
    assert ranked(client, regular)["model_version"] == ranked(start(), regular)["model_version"] == 1
    assert 'uvr_refused_model_version{country="FIN",domain="restaurant"} 2.0' in client.get("/metrics").text
    assert fault in caplog.text

    promote(bundle, tmp_path / "v3")
    client.champions.refresh_models()
    assert ranked(client, regular)["model_version"] == 3
    assert "uvr_refused_model_version{" not in client.get("/metrics").text


def test_it_restarts_from_its_local_copy_without_mlflow(country, bundle, start, regular, monkeypatch):
    publish(country.days[0])
    before = ranked(start(), regular)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        client = start()
        assert ranked(client, regular) == before
        assert client.get("/readyz").status_code == 200
        assert 'uvr_dependency_up{dependency="mlflow"} 0.0' in client.get("/metrics").text
        assert client.post("/v1/rank", json=regular | {"domain": "retail"}).status_code == 503


def test_without_the_store_it_answers_from_context(country, start, regular, redis_program, tmp_path, monkeypatch):
    monkeypatch.setattr("uvr_core.serving.store.PAUSE_S", 0)
    bundle, tap = country.bundles["restaurant"], {"type": "click", "id": "1", "store_id": "s", "time": regular["time"]}
    events = {"country": "FIN", "events": [tap | {"user_id": regular["user_id"]}]}
    with redis_server(redis_program, tmp_path) as server:
        monkeypatch.setenv("UVR_ONLINE_STORE", server.url)
        publish(country.days[0])
        client = start(bundle, deadline_s=0.3)
        personal, stranger = ranked(client, regular), ranked(client, regular | {"user_id": None})
        client.post("/v1/events", json=events).raise_for_status()
        server.process.send_signal(signal.SIGSTOP)  # it accepts connections, and never answers
        assert ranked(client, regular) == stranger | {"degraded": True} != personal | {"degraded": True}

    assert ranked(client, regular) == ranked(start(bundle), regular) == stranger | {"degraded": True}
    assert client.post("/v1/events", json=events).status_code == 503
    assert client.delete("/v1/users/FIN/u").status_code == 503
    assert client.get("/readyz").status_code == 200
    assert 'uvr_degraded_total{country="FIN"} 2.0' in client.get("/metrics").text

    with redis_server(redis_program, tmp_path, urlsplit(server.url).port):
        assert ranked(client, regular) == personal
        assert len(client.champions.store.view("FIN", regular["user_id"]).events) == 1


def test_after_one_failure_requests_do_not_wait_for_the_store(country, redis_program, tmp_path, monkeypatch):
    monkeypatch.setattr("uvr_core.serving.store.PAUSE_S", 600)
    with redis_server(redis_program, tmp_path) as server:
        monkeypatch.setenv("UVR_ONLINE_STORE", server.url)
        publish(country.days[0])
        store = OnlineStore.open()
        store.snapshot("FIN")
        server.process.send_signal(signal.SIGSTOP)
        assert store.view("FIN", "u").degraded
        server.process.send_signal(signal.SIGCONT)
        assert store.view("FIN", "u").degraded


def test_the_command_refuses_an_open_address_without_a_token_and_a_taken_port():
    assert "Set UVR_API_TOKEN" in CliRunner().invoke(main, ["serve", "--host", "0.0.0.0"]).output
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another" in CliRunner().invoke(main, ["serve", "--port", str(taken.getsockname()[1])]).output


def test_the_real_server_loses_no_request_to_swaps_and_snapshots(country, bundle, regular, tmp_path):
    publish(country.days[0])
    environment, headers = {"UVR_API_TOKEN": "secret"}, {"Authorization": "Bearer secret"}
    with (
        uvr_serve("--poll-seconds", "0.05", "--store-deadline-ms", "30000", **environment) as server,
        httpx.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False) as client,
        ThreadPoolExecutor(2) as pool,
    ):
        line = server.curl.replace("curl", program("curl"), 1)
        printed = subprocess.run(line, shell=True, env=environment, capture_output=True, check=True).stdout
        assert len(json.loads(printed)["stores"]) == 5

        stop = threading.Event()

        def load():
            answers = []
            while not stop.wait(0.02):
                answers.append(ranked(client, regular))
            return answers

        loads = [pool.submit(load) for _ in range(2)]
        try:
            for number, day in enumerate(country.days):
                version = promote(bundle, tmp_path / f"swap-{number}")
                publish(day)
                wait_until(lambda: ranked(client, regular)["model_version"] == version)  # noqa: B023
        finally:
            stop.set()
        answers = [answer for done in loads for answer in done.result()]
        assert len({answer["model_version"] for answer in answers}) > 1
        assert all(answer["stores"] and not answer["degraded"] for answer in answers)
        assert ranked(client, regular)["snapshot"] == str(country.days[-1].logs.manifest.as_of)

        tap = {"type": "click", "id": "1", "user_id": "new", "store_id": "s", "time": regular["time"]}
        client.post("/v1/events", json={"country": "FIN", "events": [tap]}).raise_for_status()
    assert server.process.returncode == -signal.SIGKILL
    assert len(OnlineStore.open().view("FIN", "new").events) == 1

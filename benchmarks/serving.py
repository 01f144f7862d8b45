"""`uvr serve` on one core, over loopback HTTP: latency, throughput against the plain route, and swaps under load."""

import json
import os
import re
import shutil
import signal
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, NamedTuple
from unittest.mock import patch

import httpx

from benchmarks.serving_setup import Setup, set_up
from tests.processes import free_port, running, wait_until
from tests.serving.harness import promote, redis_server, uvr_serve
from uvr_core.stages.publish import publish

SECONDS = 10  # of each load at a steady rate
SWAPS, PUBLISHES = 20, 5
OVERLOAD = 1000  # requests a second, more than either server can answer

_CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []  # elsewhere, nothing is pinned
SERVER_CORE, OTHER_CORES = _CORES[:1], _CORES[1:]

Row = dict[str, Any]


def run() -> list[Row]:
    """A row for each load. `speedup` is in requests answered a second, over the plain route."""
    with own_home() as folder:
        setup = set_up(folder)
        for size, bundle in setup.bundles.items():
            promote(bundle, folder / f"champion-{size}")
        with pinned(OTHER_CORES):
            bench = Bench(setup, folder)
            rows = [*bench.plain(), *bench.embedded(), *bench.on_redis(), *bench.swapping()]
    for row in rows:
        if row["offered_per_s"] == OVERLOAD:  # where latency is only the length of the queue
            row |= {
                "p50_ms": None,
                "p99_ms": None,
                "speedup": round(row["answered_per_s"] / rows[0]["answered_per_s"], 1),
            }
        row.setdefault("speedup", None)
    return rows


class Load(NamedTuple):
    candidates: int
    rate: int
    size: str = "V3"
    count: int | None = None
    poisson: bool = False
    path: str = "/v1/rank"


class Bench:
    def __init__(self, setup: Setup, folder: Path) -> None:
        self.setup, self.folder = setup, folder

    def embedded(self) -> Iterator[Row]:
        with self.uvr() as client:
            yield self.measure("throughput, UVR", client, Load(500, OVERLOAD, count=800))
            for size in self.setup.bundles:
                for candidates, rate in ((500, 50), (500, 100), (1500, 50)):
                    yield self.measure("latency", client, Load(candidates, rate, size))
            yield self.measure("latency, Poisson arrivals", client, Load(500, 50, poisson=True))

    def on_redis(self) -> Iterator[Row]:
        if not (program := shutil.which("redis-server") or shutil.which("valkey-server")):
            print("No redis-server on PATH, so only the embedded store is measured.", file=sys.stderr)
            return
        with (
            redis_server(program, self.folder) as redis,
            patch.dict(os.environ, UVR_ONLINE_STORE=redis.url),
            self.uvr() as client,
        ):
            yield self.measure("latency, Redis", client, Load(500, 50))

    def swapping(self) -> Iterator[Row]:
        """Each swap is seen in an answer before the next, and only those made while the load ran are counted."""
        request = self.setup.requests(1)[0]
        load, swaps, publishes = Load(500, 30, count=900), 0, 0
        with self.uvr("--poll-seconds", "0.3") as client, self._started(client, load) as sender:
            for number in range(SWAPS):
                version = promote(self.setup.bundles["V3"], self.folder / f"swap-{number}")
                if published := number % (SWAPS // PUBLISHES) == 0:
                    publish(self.setup.extract)
                while client.post("/v1/rank", json=request).json()["model_version"] != version:
                    if sender.poll() is not None:
                        break
                    time.sleep(0.2)
                if sender.poll() is None:
                    swaps, publishes = swaps + 1, publishes + published
            yield _row(f"{swaps} model swaps and {publishes} publishes", load, sender)

    def plain(self) -> Iterator[Row]:
        import mlflow  # only now that UVR has turned its telemetry off

        model, port = self.folder / "plain", free_port()
        code, tables = str(Path(__file__).with_name("serving_plain.py")), self.setup.plain_tables(self.folder)
        mlflow.pyfunc.save_model(model, python_model=code, artifacts=tables, pip_requirements=[])
        command = [
            "mlflow",
            "models",
            "serve",
            "-m",
            model,
            "--env-manager",
            "local",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
        ]
        path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        options = {"env": os.environ | {"PATH": path}, "cwd": self.folder, "start_new_session": True}
        with ExitStack() as stack:
            with pinned(SERVER_CORE):
                server = stack.enter_context(running(command, stdout=DEVNULL, stderr=DEVNULL, **options))
            stack.callback(os.killpg, server.pid, signal.SIGKILL)  # the command leaves the serving to a child
            client = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False))
            wait_until(lambda: _answers(client, "/ping"))
            yield self.measure("throughput, plain route", client, Load(500, OVERLOAD, count=250, path="/invocations"))

    @contextmanager
    def uvr(self, *options: str) -> Iterator[httpx.Client]:
        publish(self.setup.extract)
        with ExitStack() as stack:
            with pinned(SERVER_CORE):
                server = stack.enter_context(uvr_serve(*options))
            client = stack.enter_context(httpx.Client(base_url=server.url, trust_env=False))
            client.post("/v1/events", json=self.setup.events()).raise_for_status()
            yield client

    def measure(self, case: str, client: httpx.Client, load: Load) -> Row:
        with self._started(client, load) as sender:
            return _row(case, load, sender)

    @contextmanager
    def _started(self, client: httpx.Client, load: Load) -> Iterator[Popen[bytes]]:
        requests = self.setup.requests(load.candidates, load.size)
        if load.path == "/invocations":
            requests = [{"dataframe_records": [request]} for request in requests]
        for request in requests:  # to warm up
            client.post(load.path, json=request).raise_for_status()
        bodies = self.folder / "bodies.jsonl"
        bodies.write_text("\n".join(map(json.dumps, requests)))
        arguments = [client.base_url.port, load.path, bodies, load.rate, load.count or load.rate * SECONDS]
        command = [sys.executable, Path(__file__).with_name("serving_load.py"), *map(str, arguments)]
        with running([*command, "--poisson"] if load.poisson else command, stdout=PIPE) as sender:
            yield sender


@contextmanager
def own_home() -> Iterator[Path]:
    """A scratch folder, with UVR_HOME in it."""
    # A benchmark must never touch the servers that the shell names.
    own = {name: value for name, value in os.environ.items() if not re.match(r"UVR_|MLFLOW_\w+_URI", name)}
    with (
        tempfile.TemporaryDirectory(prefix="uvr-bench-") as name,
        patch.dict(os.environ, own, clear=True, UVR_HOME=f"{name}/home"),
    ):
        yield Path(name)


@contextmanager
def pinned(cores: list[int]) -> Iterator[None]:
    """Processes that are started within keep to these cores."""
    with ExitStack() as stack:
        if cores:
            stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, cores)
        yield


def _row(case: str, load: Load, sender: Popen[bytes]) -> Row:
    offered = {"case": case, "model": load.size, "candidates": load.candidates, "offered_per_s": load.rate}
    return offered | json.loads(sender.communicate()[0])


def _answers(client: httpx.Client, path: str) -> bool:
    with suppress(httpx.TransportError):
        return client.get(path).is_success
    return False


if __name__ == "__main__":
    for row in run():
        print(json.dumps(row))

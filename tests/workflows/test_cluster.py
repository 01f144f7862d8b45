"""What a Flyte backend would be given, and those tasks as separate processes with real servers on loopback."""

import io
import json
import os
import signal
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from datetime import timedelta

import fsspec
import numpy as np
import pytest
from croniter import croniter
from flyteidl.core.literals_pb2 import Literal
from flyteidl.core.types_pb2 import SimpleType
from flytekit import FlyteContextManager
from flytekit.core.type_engine import TypeEngine
from moto.server import ThreadedMotoServer

from tasks import fleet
from tests.processes import free_port, running, wait_until
from tests.programs import program
from tests.serving.harness import redis_server
from tests.workflows.packaged import BIN, Package, Pod, container, listed
from tests.workflows.test_retrain import configure
from uvr_core.countries import packaged_timezones
from uvr_core.registry.models import Registry
from uvr_core.registry.tracking import RegistryError
from uvr_core.serving.store import OnlineStore

FLEET = "workflows.daily.retrain_all"
STAGES = ["extract", "publish", "train-classifier", "score-slates", "train-rankers", "judge"]
FAILED_POD = Literal(scalar={"none_type": {}})  # as an array node reports it
MARK = 12345.0


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return Package.build(
        tmp_path_factory.mktemp("package"),
        UVR_IMAGE="example.com/uvr:1",
        UVR_MLFLOW_URI="http://mlflow:5000",
        UVR_DATA="s3://uvr/data",
        UVR_WORK="s3://uvr/work",
        UVR_GPU_CONCURRENCY="3",
        UVR_RESOURCES_RANKERS="mem=64Gi,minutes=7",
        UVR_NOTIFY_EMAIL="oncall@example.com",
    )


def test_each_stage_is_an_array_node_that_outlives_failures(package):
    steps = package.steps(FLEET)
    arrays = {name: node.array_node for name, (node, _) in steps.items() if node.HasField("array_node")}
    assert list(arrays) == STAGES
    assert all(0 < array.min_success_ratio < 1 / 30 for array in arrays.values())
    assert arrays["train-classifier"].parallelism == 3
    alone = package.steps("workflows.retrain.retrain_country")
    assert [task.id for _, task in alone.values()] == [task.id for _, task in steps.values()]


def test_publishing_and_training_wait_only_for_extraction(package):
    steps = package.steps(FLEET)
    (filtered,) = steps["publish"][0].upstream_node_ids
    assert steps["train-classifier"][0].upstream_node_ids == [filtered]
    assert steps[filtered][0].upstream_node_ids == ["extract"]


def test_slate_scoring_maps_over_the_shards_of_every_country(package):
    steps = package.steps(FLEET)
    (split,), (join,) = (steps[name][0].upstream_node_ids for name in ("score-slates", "train-rankers"))
    assert [steps[name][1].id.name for name in (split, join)] == ["tasks.fleet.split", "tasks.fleet.join"]
    assert [steps[name][0].upstream_node_ids for name in (split, join)] == [["train-classifier"], ["score-slates"]]
    assert steps["score-slates"][0].array_node.min_success_ratio < 1 / (30 * 64)


def test_only_classifier_training_asks_for_a_gpu(package):
    steps = package.steps(FLEET)
    assert [name for name, (_, task) in steps.items() if "gpu" in container(task)["resources"]["limits"]] == [
        "train-classifier"
    ]
    task = steps["train-classifier"][1]
    assert (task.type, task.task_type_version) == ("sidecar", 2)
    assert container(task)["resources"]["requests"]["gpu"] == "1"
    assert task.extended_resources.gpu_accelerator.device == "nvidia-a10g"
    assert task.extended_resources.shared_memory.size_limit == "2Gi"


def test_every_task_is_bounded_and_configured(package):
    steps = package.steps(FLEET)
    for node, task in steps.values():
        primary = container(task)
        assert {"cpu", "memory", "ephemeral-storage"} <= primary["resources"]["limits"].keys()
        assert primary["resources"]["requests"] == primary["resources"]["limits"]
        assert (primary["image"], primary["env"]["MLFLOW_TRACKING_URI"]) == ("example.com/uvr:1", "http://mlflow:5000")
        assert primary["envFrom"][0]["secretRef"]["name"] == "uvr"
        attempt = node.array_node.node.metadata if node.HasField("array_node") else node.metadata
        assert attempt.timeout.seconds > 0
        assert attempt.retries.retries == (0 if task.id.name.endswith("summarise") else 3)
    rankers = steps["train-rankers"][1]
    assert container(rankers)["resources"]["limits"]["memory"] == "64Gi"
    assert rankers.metadata.timeout.ToTimedelta() == timedelta(minutes=7)


def test_launch_plans_cover_each_country_once_a_day(package):
    plans = [plan for name, plan in package.launch_plans.items() if name.startswith("daily_")]
    countries = []
    for plan in plans:
        schedule, inputs = plan.spec.entity_metadata.schedule, plan.spec.default_inputs.parameters
        assert croniter.is_valid(schedule.cron_schedule.schedule)
        assert schedule.cron_schedule.schedule.split()[2:] == ["*", "*", "*"]
        # The backend wants a plain datetime under that name, and no other input left open.
        assert list(inputs) == [schedule.kickoff_time_input_arg]
        assert inputs[schedule.kickoff_time_input_arg].var.type.simple == SimpleType.DATETIME
        assert plan.spec.concurrency_policy.max == 1
        assert plan.spec.entity_metadata.notifications[0].email.recipients_email == ["oncall@example.com"]
        fixed = plan.spec.fixed_inputs.literals["countries"].collection.literals
        countries += [country.scalar.primitive.string_value for country in fixed]
    assert sorted(countries) == sorted(packaged_timezones())


def test_a_password_cannot_be_packaged():
    command = [BIN / "python", "-c", "import tasks.deployment"]
    done = subprocess.run(command, env={"UVR_REDIS_URI": "redis://:hunter2@redis"}, capture_output=True, text=True)
    assert "UVR_REDIS_URI may hold no password" in done.stderr
    assert "hunter2" not in done.stderr


@contextmanager
def s3_server():
    """Yields the bucket's file system, and the variables by which every kind of client finds it."""
    server = ThreadedMotoServer("127.0.0.1", free_port(), verbose=False)
    server.start()
    try:
        endpoint = "http://{}:{}".format(*server.get_host_and_port())
        store = fsspec.filesystem("s3", endpoint_url=endpoint, key="dummy", secret="dummy")
        store.mkdir("uvr")
        names = ("AWS_ENDPOINT_URL", "FLYTE_AWS_ENDPOINT", "FSSPEC_S3_ENDPOINT_URL", "MLFLOW_S3_ENDPOINT_URL")
        keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy")
        yield store, dict.fromkeys(names, endpoint) | keys | {"AWS_EC2_METADATA_DISABLED": "true"}
    finally:
        server.stop()


@contextmanager
def mlflow_server(folder, s3):
    """Serves the embedded store in `folder`, with artifacts in S3."""
    port, log = free_port(), folder / "server.log"
    command = [BIN / "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    command += [f"--backend-store-uri=sqlite:///{folder}/mlflow.db", "--artifacts-destination=s3://uvr/mlflow"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "HOME": str(folder)}
    with running(command, log, cwd=folder, env=s3 | quiet, start_new_session=True) as server:
        try:
            wait_until(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/health").read(), OSError, log)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)  # its worker is a process of its own


def test_pods_share_only_the_servers_and_survive_preemption(package, data, registry, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    steps = {name: task for name, (_, task) in package.steps(FLEET).items()}
    steps |= {task.id.name.removeprefix("tasks.fleet."): task for task in steps.values()}
    with (
        s3_server() as (store, s3),
        mlflow_server(tmp_path / "home", s3) as mlflow_uri,
        redis_server(program("redis-server", "valkey-server"), tmp_path) as online,
    ):
        configure(data, operations={"slate_shards": 2})
        store.put(f"{data}/", "uvr/data", recursive=True)
        secrets = s3 | {"MLFLOW_TRACKING_URI": mlflow_uri, "UVR_ONLINE_STORE": online.url}

        def start(name, previous=None, variables=None, **inputs):
            return Pod(steps[name], inputs, tmp_path, "s3://uvr", secrets | (variables or {}), previous)

        planned = start("plan", **_plan_inputs(data="s3://uvr/data", countries=["FIN", "EST"], dry_run=False)).output()
        extracted = start("survivors", jobs=listed(start("extract", job=planned).output(), FAILED_POD)).output()
        published = start("publish", job=extracted).output()
        monkeypatch.setenv("UVR_ONLINE_STORE", online.url)
        assert list(OnlineStore.open().heads()) == ["FIN"]

        # EST stands for a pod that is given a GPU on a node without one.
        second = {"BATCH_JOB_ARRAY_INDEX_OFFSET": "1", "CUDA_VISIBLE_DEVICES": ""}
        start("train-classifier", variables=second, job=planned).output()

        on_cpu = {"UVR_GIVEN_GPU": ""}
        preempted = start("train-classifier", variables=on_cpu, job=extracted)
        _kill_after_an_epoch(preempted, store)
        job = start("train-classifier", preempted, on_cpu, job=extracted).output()
        shards = start("split", jobs=listed(job, FAILED_POD)).output()
        pods = [start("score-slates", variables={"BATCH_JOB_ARRAY_INDEX_OFFSET": n}, job=shards) for n in "01"]
        (job,) = start("join", jobs=listed(*(pod.output() for pod in pods))).output().collection.literals
        store.invalidate_cache()
        assert len(store.glob("uvr/work/FIN/*/slates/*/counts.json")) == 2
        for name in STAGES[4:]:
            job = start(name, job=listed(job)).output()
        summary = start("summarise", planned=planned, published=listed(published), judged=listed(job))

        assert "EST failed in train_classifier: This task was given a GPU" in summary.error().message
        assert "FIN" not in summary.error().message.rpartition("Message:")[2]
        assert "srcdoc" in (summary.folder / "outputs/deck.html").read_text()
        store.invalidate_cache()
        assert not store.glob("uvr/work/**/*.parquet")
        assert store.glob("uvr/mlflow/**/report.html")
        assert not list(tmp_path.glob("tmp*/**/.uvr"))

        monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_uri.replace("//", "//user:hunter2@"))
        remote = Registry()
        assert remote.version("FIN", "retail", "champion") == 1
        assert remote.version("EST", "retail", "champion") is None
        assert remote.download("FIN", "retail", 1, tmp_path / "bundle").manifest.country == "FIN"
        with remote.tracking.reach() as client:
            losses = client.get_metric_history(remote.versions("FIN", "retail")[1].run_id, "classifier/loss")
        assert losses[0].value == MARK

    with pytest.raises(RegistryError) as outage:
        remote.version("EST", "retail", "champion")
    assert "hunter2" not in str(outage.value)


def _kill_after_an_epoch(pod, store):
    """Marks the first epoch's loss in the saved state, where only an attempt that resumes from it can find it."""
    path = f"{pod.checkpoint}/state.npz"
    while not store.exists(path):
        assert pod.process.poll() is None, (pod.folder / "log").read_text()
        store.invalidate_cache()
        time.sleep(0.05)
    pod.process.kill()
    pod.process.wait()
    arrays = dict(np.load(io.BytesIO(store.cat_file(path))))
    header = json.loads(arrays["header"].item())
    header["curves"][0]["loss"] = MARK
    with store.open(path, "wb") as file:
        np.savez(file, **arrays | {"header": json.dumps(header)})


def _plan_inputs(**given):
    types = fleet.plan.python_interface.inputs
    context = FlyteContextManager.current_context()
    return TypeEngine.dict_to_literal_map(context, dict.fromkeys(types) | given, types).to_flyte_idl().literals

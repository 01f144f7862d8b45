"""One whole retrain, with each task in a process of its own, as in a pod. Imports are done before the clock starts."""

import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.cells import Row
from benchmarks.meter import Meter
from benchmarks.workloads import Workload
from tasks import stages
from tasks.job import Job
from uvr_core.stages.extract import Extract

STAGES = ("extract", "publish", "train_classifier", "score_slates", "train_rankers", "judge")
_IMPORTS = [
    "uvr_core.registry",  # sets MLflow's switches, so it comes first
    "tasks.stages",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
    *(f"uvr_core.stages.{module}" for module in ("publish", "classifier", "slates", "rankers", "promote")),
]


def private_environment(home: Path) -> dict[str, str]:
    """This process's variables without any that name a server, so that no benchmark promotes a model for real."""
    named = ("UVR_", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(named)}
    return kept | {"UVR_HOME": str(home)}


def time_stages(workload: Workload) -> list[Row]:
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(_IMPORTS)
    rows = []
    with tempfile.TemporaryDirectory(prefix="uvr-bench-") as scratch:
        config, environment = workload.write_config(Path(scratch)), private_environment(Path(scratch, "home"))
        job = Job(
            workload.country, workload.data(), config, str(workload.end), "", False, time.time(), f"{scratch}/job"
        )
        for stage in STAGES:
            with ProcessPoolExecutor(1, processes) as pod:
                job, cost = pod.submit(_run, stage, job, environment).result()
            if job.failed:
                raise RuntimeError(job.files.failures())
            rows.append({"benchmark": "stages", "data": workload.name, "stage": stage} | cost)
            print(rows[-1], flush=True)  # a large run takes long, and may not reach its end
        sizes = Extract(Path(job.folder, "extract")).logs.manifest.rows
        disk = sum(path.stat().st_size for path in Path(job.folder).rglob("*") if path.is_file())
    return [*rows, {"benchmark": "data", "data": workload.name, **sizes, "work_files_gb": round(disk / 1e9, 2)}]


def growth(small: list[Row], large: list[Row]) -> list[Row]:
    """How many times the CPU time of one `time_stages` is that of another."""
    return [
        {"stage": before["stage"], "times": round(after["cpu_seconds"] / before["cpu_seconds"], 1)}
        for before, after in zip(small, large, strict=True)
        if "stage" in before
    ]


def _run(stage: str, job: Job, environment: dict[str, str]) -> tuple[Job, Row]:
    os.environ.clear()
    os.environ.update(environment)
    meter = Meter()
    return getattr(stages, stage).task_function(job), meter.read()

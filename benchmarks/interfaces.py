"""Each command and the Python API, as a user starts them: in a new process, imports included."""

import json
import subprocess
import sys
import tempfile
import time
import urllib.request
from datetime import date, timedelta
from pathlib import Path

from benchmarks import meter
from benchmarks.cells import ROOT, Row
from benchmarks.stages import private_environment
from benchmarks.workloads import Workload
from tests.processes import free_port, running, wait_until
from uvr_cli.main import GC_THRESHOLD

BIN = Path(sys.executable).parent
_OPEN_GATE = {"min_trial_sessions": 1, "max_champion_loss": None, "max_anchor_loss": None}
_TWO_SETTINGS = ("--trial-weight", "2", "--negatives", "24")

_PYTHON_API = """
import sys
from uvr_core.serving.ranker import LiveRanker
LiveRanker.champion(sys.argv[1], "restaurant").rank(user_id="u1", lat=60.17, lon=24.94, limit=10)
"""
# The same work as `uvr retrain`, with neither Flyte nor MLflow.
_BARE_RETRAIN = f"""
import gc, sys, tempfile
gc.set_threshold({GC_THRESHOLD})
from datetime import date
from pathlib import Path
from uvr_core.config import load_config
from uvr_core.stages import classifier, evaluate, extract, publish, rankers, slates
data, country, as_of, config, scratch = sys.argv[1:]
logs, checkpoints, rows, bundles = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(4))
run = extract.extract(data, country, date.fromisoformat(as_of), load_config(data, country, config), logs)
publish.publish(run)
classifier.train(run, checkpoints)
slates.score_slates(run, checkpoints, rows)
rankers.train_rankers(run, checkpoints, rows, bundles)
evaluate.evaluate(run, bundles, dict())
"""


def time_interfaces(workload: Workload) -> list[Row]:
    """Two days' retrains, then every command on their models."""
    with tempfile.TemporaryDirectory(prefix="uvr-bench-") as scratch:
        folder, data, end = Path(scratch), workload.data(), workload.end
        config, before = workload.write_config(folder, gate=_OPEN_GATE), end - timedelta(1)
        uvr, python, country = BIN / "uvr", [sys.executable, "-c"], ["--country", workload.country]
        logs = [data, *country, "--config", config]
        flyte = [BIN / "pyflyte", "run", "workflows/retrain.py", "retrain_country", "--data", *logs, "--as_of", end]
        commands: dict[str, list[str | Path | date]] = {
            "uvr --help": [uvr, "--help"],
            "uvr simulate, tiny": [uvr, "simulate", folder / "simulated", "--size", "tiny"],
            "uvr check": [uvr, "check", *logs, "--as-of", end],
            "the stages as plain functions": [*python, _BARE_RETRAIN, data, workload.country, before, config, folder],
            "uvr retrain, the first": [uvr, "retrain", *logs, "--as-of", before],
            "pyflyte run, the next day": flyte,
            "pyflyte run, again": flyte,
            "uvr score, one day": [uvr, "score", *logs, "--from", before, "--to", end, "--out", folder / "scores"],
            "uvr sweep, 2 settings": [uvr, "sweep", *logs, "--as-of", end, "--dry-run", *_TWO_SETTINGS],
            "uvr status": [uvr, "status"],
            "uvr rollback": [uvr, "rollback", *country],
            "uvr promote": [uvr, "promote", *country, "--force"],
            "uvr delete-user": [uvr, "delete-user", "u1", *country],
            "Python API, to the first ranking": [*python, _PYTHON_API, workload.country],
        }
        costs = {name: _cost(command, folder) for name, command in commands.items()}
        costs["uvr serve, until ready"] = _serve_until_ready(folder)
    whole, bare = costs["uvr retrain, the first"], costs["the stages as plain functions"]
    costs["Flyte and MLflow's part of the first"] = {name: round(whole[name] - bare[name], 2) for name in whole}
    return [{"benchmark": "interfaces", "data": workload.name, "case": name} | cost for name, cost in costs.items()]


def _cost(command: list[str | Path | date], folder: Path) -> Row:
    metered = [sys.executable, "-I", meter.__file__, folder / "cost", *map(str, command)]
    done = subprocess.run(metered, cwd=ROOT, env=private_environment(folder / "home"), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[:2]} failed: {done.stdout}{done.stderr}")
    return json.loads((folder / "cost").read_bytes())


def _serve_until_ready(folder: Path) -> Row:
    port, began = free_port(), time.perf_counter()
    with running([BIN / "uvr", "serve", "--port", str(port)], folder / "log", env=private_environment(folder / "home")):
        wait_until(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz").read(), OSError, folder / "log")
        return {"seconds": round(time.perf_counter() - began, 2)}

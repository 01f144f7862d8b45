"""After each fault the champion and the online store are whole, the cause is told, and a rerun succeeds."""

import os
import re
import shutil
import signal
from contextlib import contextmanager
from functools import partial
from itertools import islice

import numpy as np
import redis

from tests.faults.apart import PROCESSES, WORK, die_in_mid_write, disk_filling_in, forked, on_entering
from tests.faults.site import NEW, OLD, run_stage
from tests.processes import free_port, wait_until
from tests.programs import program
from tests.registry.versions import files_of
from tests.serving.harness import redis_server
from uvr_core.registry.audit import trail
from uvr_core.registry.models import Registry
from uvr_core.registry.tracking import RegistryError
from uvr_core.serving.snapshot import histories_of
from uvr_core.stages.extract import Extract
from uvr_core.stages.publish import publish

PASSWORD = "dummy-hunter2"


def test_each_stage_can_be_retried_after_a_kill_and_a_full_disk(site):
    shutil.rmtree(site.home / "work")
    job, online = site.job(), OLD
    for name in WORK:
        room = 50_000 if name == "publish" else 2000  # enough for SQLite to begin the snapshot
        with forked(_killed_in, name, job, room) as process:
            process.join(120)
            assert process.exitcode == -signal.SIGXFSZ, name
        assert "killed" in job.files.failures()[name]
        assert (site.champion_day(), site.online_day()) == (OLD, online)

        with disk_filling_in(name, room):
            assert run_stage(name, job).failed
        # SQLite has its own words for this error, unless it is ENOSPC.
        assert re.search("out of disk space|disk I/O error", job.files.failures()[name])
        assert (site.champion_day(), site.online_day()) == (OLD, online)

        job = run_stage(name, job)
        assert not job.files.failures()
        online = NEW if name == "publish" else online
    assert (site.champion_day(), site.online_day()) == (NEW, NEW)


def _killed_in(name, job, room):
    with on_entering(name, partial(die_in_mid_write, room)):
        run_stage(name, job)


def test_a_disk_without_room_for_the_cause_ends_in_a_message(site, caplog):
    with disk_filling_in("extract", 0):
        output = site.retrain(code=1)
    assert "FIN failed in extract: its cause could not be saved, as on a full disk" in output
    assert "FIN failed in extract: out of disk space" in caplog.text
    assert "Traceback" not in output + caplog.text
    assert not list(site.home.rglob("*.parquet"))


def test_two_retrains_at_once_make_one_version_and_one_promotion(site):
    together = PROCESSES.Barrier(2, timeout=120)
    first, second = (run_stage("extract", site.job()) for _ in range(2))
    with forked(_twin, first, together) as other:
        _twin(second, together)
        other.join(120)
        assert other.exitcode == 0
    registry = Registry()
    assert list(registry.versions("FIN", "restaurant")) == [1, 2]
    assert [entry.after for entry in trail(registry.tracking, "uvr-FIN-restaurant")] == [2]
    assert (site.champion_day(), site.online_day()) == (NEW, NEW)


def _twin(job, together):
    """The two stages that write to what runs share."""
    for name in ("publish", "judge"):
        together.wait()
        assert not run_stage(name, job).failed, job.files.failures()
    assert "promoted as version 2" in job.files.read_text("outcome.json")


def test_truncated_files_are_named_and_leave_nothing_behind(site):
    slates = site.data / "FIN/slates.parquet"
    whole = _truncate(slates)
    assert re.search(rf"failed in extract: .*{slates.name} is damaged or cut short", site.retrain(code=1), re.DOTALL)
    assert (site.champion_day(), site.online_day()) == (OLD, OLD)
    slates.write_bytes(whole)

    _truncate(next(site.home.glob("work/**/ranker.cbm")))
    assert "ranker.cbm does not match its checksum. Run it again" in site.retrain(code=1)
    assert site.champion_day() == OLD
    assert "passed as version 2" in site.retrain("--dry-run")

    _truncate(files_of(Registry().versions("FIN", "restaurant")[2]) / "artifacts/bundle/ranker.cbm")
    assert "Decision: promoted as version 3" in site.retrain()
    assert (site.champion_day(), site.online_day()) == (NEW, NEW)


def _truncate(path):
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    return whole


def test_servers_that_die_midway_cost_one_run_and_no_secret(site, original_site, tmp_path, monkeypatch, caplog, capfd):
    mlflow_port, redis_port = free_port(), free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://uvr:{PASSWORD}@127.0.0.1:{mlflow_port}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("UVR_ONLINE_STORE", f"redis://:{PASSWORD}@127.0.0.1:{redis_port}/0")
    caplog.set_level("INFO")

    @contextmanager
    def guarded_redis():
        with redis_server(program("redis-server", "valkey-server"), tmp_path, redis_port) as server:
            with redis.Redis.from_url(server.url) as client:
                client.config_set("requirepass", PASSWORD)
            yield server.process

    with (
        forked(_serve_mlflow, site.home, mlflow_port) as mlflow,
        guarded_redis() as online,
        monkeypatch.context() as patch,
    ):
        wait_until(Registry().countries, RegistryError)
        publish(Extract(original_site.home.with_name("extract")))

        def histories_until_killed(logs):
            yield from islice(histories_of(logs), 300)
            online.kill()
            online.wait()

        patch.setattr("uvr_core.stages.publish.histories_of", histories_until_killed)
        with on_entering("judge", lambda: (mlflow.kill(), mlflow.join())):
            said = site.retrain(code=1)
    assert "FIN failed in publish: the online store at UVR_ONLINE_STORE failed" in said
    assert f"FIN failed in judge: MLflow at http://127.0.0.1:{mlflow_port} failed" in said

    monkeypatch.delenv("MLFLOW_TRACKING_URI")  # the dead server's database, without the cost of a second start
    with guarded_redis():
        assert (site.champion_day(), site.online_day()) == (OLD, OLD)
        said += site.retrain()
        assert (site.champion_day(), site.online_day()) == (NEW, NEW)

    files = [site.home / "mlflow.db", *site.home.glob("artifacts/**/*"), *site.home.glob("work/**/*")]
    kept = {path: path.read_bytes() for path in files if path.is_file()}
    assert {"report.html", "config.yaml", "MLmodel", "ranker.cbm"} <= {path.name for path in kept}
    kept["the output"] = (said + caplog.text + "".join(capfd.readouterr())).encode()
    orders = site.orders()
    assert _locates(orders.head(1).write_csv().encode(), orders)
    assert _locates(b"abc" + orders["lon"].to_numpy()[:1].tobytes(), orders)
    for where, content in kept.items():
        assert PASSWORD.encode() not in content, where
        assert not _locates(content, orders), where
        assert not re.search(re.escape(orders["user_id"][0][:-7]).encode() + rb"\d{7}", content), where


def _serve_mlflow(home, port):
    """The application that `mlflow server` runs, without the seconds that the command takes to start."""
    del os.environ["MLFLOW_TRACKING_URI"]
    os.environ |= {
        "_MLFLOW_SERVER_FILE_STORE": f"sqlite:///{home}/mlflow.db",
        "_MLFLOW_SERVER_ARTIFACT_ROOT": f"{home}/artifacts",
    }
    from mlflow.server import app

    app.run("127.0.0.1", port)


def _locates(content, orders):
    """Whether it holds a coordinate of a delivery, as text or as a double."""
    known = np.concatenate([orders["lat"], orders["lon"]])
    written = np.array(re.findall(rb"(?<![\d.:])\d\d\.\d{4,}", content), dtype=float)
    stored = [np.frombuffer(content[at:], float, len(content[at:]) // 8) for at in range(8)]
    return np.isin(written, known).any() or np.isin(np.concatenate(stored), known).any()

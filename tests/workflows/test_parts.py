"""The schedule's arithmetic, the freshness rule and the workspace."""

import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from flytekit.exceptions.user import FlyteRecoverableException

from tasks import deployment
from tasks.job import Job, stage
from tasks.pods import RETRIES
from tasks.workspace import DAY, Workspace
from uvr_core.clock import Clock
from uvr_core.countries import packaged_timezones
from uvr_core.errors import ConfigError, DataError
from uvr_core.stages.freshness import scheduled_as_of, shortfall
from workflows.schedules import by_start_hour


@pytest.mark.parametrize("local_hour", [0, 3, 21])
def test_each_country_gets_every_day_once_and_never_too_early(local_hour):
    zones = packaged_timezones() | {"USA": "America/Los_Angeles", "IND": "Asia/Kolkata", "NZL": "Pacific/Auckland"}
    groups = by_start_hour(zones, local_hour)
    assert sorted(country for group in groups.values() for country in group) == sorted(zones)
    for hour, group in groups.items():
        kickoffs = [datetime(datetime.now().year, 1, 1, hour, tzinfo=UTC) + timedelta(day) for day in range(365)]
        for zone in map(zones.get, group):
            assert {kickoff.astimezone(ZoneInfo(zone)).hour - local_hour for kickoff in kickoffs} <= {0, 1}
            assert len({scheduled_as_of(kickoff, Clock(zone)) for kickoff in kickoffs}) == 365


def test_the_kickoff_gives_the_local_day():
    kickoff = datetime(2026, 5, 31, 18, tzinfo=UTC)
    assert scheduled_as_of(kickoff, Clock("Asia/Tokyo")) == date(2026, 6, 1)
    assert scheduled_as_of(kickoff.replace(tzinfo=None), Clock("Europe/Helsinki")) == date(2026, 5, 31)


@pytest.mark.parametrize(
    ("newest_first", "refused"),
    [
        ([500] + [1000] * 40, True),
        ([700] + [1000] * 40, False),
        (([300] + [1000] * 6) * 6, False),  # that weekday is always quiet
        ([900] + [1000] * 6 + [9000] + [1000] * 30, False),  # one campaign sets no standard
        ([3] + [8] * 40, False),  # chance
        ([0] * 30 + [1000] * 30, True),  # stale for so long that nothing is usual
        ([100, 1000, 1000], True),
        ([100], False),
    ],
)
def test_shortfall(newest_first, refused):
    assert bool(shortfall(np.array(newest_first), 0.6)) == refused


def test_old_jobs_leave_the_cache_and_then_the_store(tmp_path):
    def job(days_old):
        files = Workspace(f"{tmp_path}/job-{time.time() - days_old * DAY:.0f}-{'0' * 32}")
        for name in ("extract", "classifier", "rankers"):
            with files.writing(name) as out:
                (out / "file").touch()
        files.mark_trained(f"key-{days_old}")
        return files

    now, recent, expiring, abandoned = map(job, (0, 1, 2.5, 4))
    (tmp_path / "job-1-of-another-team").mkdir()
    assert [now.find_trained(key) for key in ("key-1", "key-2.5", "other")] == [recent.folder, "", ""]
    now.clean_up()
    assert [Path(each.folder, "extract").exists() for each in (now, recent, expiring)] == [False, True, True]
    assert not Path(abandoned.folder).exists()
    assert (tmp_path / "job-1-of-another-team").exists()


@pytest.mark.parametrize(("error", "retries"), [(OSError, RETRIES), (DataError, 0)])
def test_a_pod_retries_what_may_pass_and_keeps_credentials_out(error, retries, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("UVR_IN_POD", "1")
    job = Job("FIN", "s3://key:hunter2@bucket", "", "", "", False, 0, str(tmp_path))

    @stage
    def read(job):
        raise error(f"cannot read {job.data}")

    for _ in range(retries):
        with pytest.raises(FlyteRecoverableException, match="cannot read s3://bucket"):
            read(job)
    assert read(job).failed
    assert job.files.failures()["read"].endswith("cannot read s3://bucket")
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize("text", ["cpu=four", "gpu=2", "mem", "minutes=0"])
def test_a_misspelt_size_is_refused(text, monkeypatch):
    monkeypatch.setenv("UVR_RESOURCES_JUDGE", text)
    with pytest.raises(ConfigError, match="UVR_RESOURCES_JUDGE"):
        deployment.size("JUDGE")

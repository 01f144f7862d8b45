"""A team's data and UVR_HOME, with a champion of the 30th and a retrain of the 31st to come."""

import time
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from tasks import stages
from tasks.job import Job
from tasks.workspace import Workspace
from tests.registry.test_commands import uvr
from uvr_core.registry.models import Registry
from uvr_core.serving.store import OnlineStore

OLD, NEW = 30, 31


def run_stage(name, job):
    return getattr(stages, name).task_function(job)


@dataclass
class Site:
    data: Path
    home: Path

    def retrain(self, *options, code=0):
        return uvr("retrain", str(self.data), "--country", "FIN", "--as-of", f"2026-05-{NEW}", *options, code=code)

    def job(self):
        return Job("FIN", str(self.data), "", f"2026-05-{NEW}", "", False, time.time(), Workspace.new("FIN").folder)

    def orders(self):
        return pl.read_parquet(self.data / "FIN/orders.parquet")

    def champion_day(self):
        """Fails unless its bundle is whole."""
        registry = Registry()
        with TemporaryDirectory() as folder:
            number = registry.version("FIN", "restaurant", "champion")
            return registry.download("FIN", "restaurant", number, Path(folder)).manifest.as_of.day

    def online_day(self):
        """Fails unless users from all over the snapshot have each of their purchases up to its day."""
        store = OnlineStore.open(30)
        day = store.head("FIN").as_of.day
        orders = self.orders().filter(pl.col("ordered_at").dt.date() < date(2026, 5, day), pl.col("lat") > 50)
        for user, count in orders["user_id"].value_counts().sort("user_id").gather_every(10).rows():
            assert len(store.view("FIN", user).history.purchases) == count
        return day

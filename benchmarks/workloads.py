"""The countries on which speed is measured: the quality benchmark's, and sizes and shapes that nothing was tuned on."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import polars as pl
import yaml

from benchmarks.cells import code_key, digest
from benchmarks.quality.data_sets import data_sets
from uvr_core.config import read_config_file
from uvr_core.simulator.simulate import simulate
from uvr_core.simulator.sizes import DEFAULT_END, SIZES, Size

SEED = 2
_LARGE = SIZES["large"]
_TENTH = replace(_LARGE, orders=_LARGE.orders // 10, users=_LARGE.users // 10, stores=_LARGE.stores // 10, cities=2)
_WIDE = Size(orders=12_000, users=1_500, stores=2_300, cities=1, days=60, logged_days=1)


@dataclass(frozen=True)
class Workload:
    name: str
    key: str
    data: Callable[[], str]  # gives the DATA folder, which is made when it is first needed
    country: str = "FIN"
    end: date = DEFAULT_END
    settings: dict[str, Any] = field(default_factory=dict)

    def write_config(self, folder: Path, **settings: Any) -> str:
        document, _ = read_config_file(self.data())
        (folder / "uvr.yaml").write_text(yaml.safe_dump(document | self.settings | settings))
        return str(folder / "uvr.yaml")


def workloads(real: Path, simulations: Path) -> dict[str, Workload]:
    key = digest(SEED, code_key("uvr_core/simulator/*.*", "benchmarks/workloads.py"))

    def own(name: str, size: Size, reshape: Callable[[Path], None] | None = None, **settings: Any) -> Workload:
        return Workload(name, key, partial(_simulated, simulations / name, size, reshape), settings=settings)

    user, busy = pl.col("user_id"), {"max_daily_orders": 1000}
    number = user.rank("dense")
    found = [
        *(Workload(s.name, s.key, partial(getattr, s, "data"), s.country, s.end) for s in data_sets(real, simulations)),
        own("fortnight", SIZES["demo"]),
        own("long-histories", SIZES["demo"], partial(_merge_users, (number % 80).cast(pl.String)), data=busy),
        own(
            "heavy-user",
            SIZES["demo"],
            partial(_merge_users, pl.when(number % 4 == 0).then(pl.lit("heavy")).otherwise(user)),
            data=busy,
        ),
        own("wide-slates", _WIDE, _offer_every_store, delivery_radius_km=500),
        own("large-tenth", _TENTH, **_caps(sessions=10_000)),
        own("large", _LARGE, **_caps(sessions=100_000)),
    ]
    return {workload.name: workload for workload in found}


def _caps(sessions: int) -> dict[str, Any]:
    """What lets one CPU core finish a large retrain. The cap on sessions scales with the data, to keep ratios fair."""
    return {
        "walk_forward_slices": 1,
        "full_training_days": 1,
        "windows": {"train_trials": 0, "holdout_trials": 0},
        "classifier": {"epochs": 1, "targets": "last", "replay": 0.0, "validation_share": 0.02},
        "ranker": {"trees": 50, "max_train_sessions": sessions, "max_validation_sessions": sessions // 20},
    }


def _simulated(folder: Path, size: Size, reshape: Callable[[Path], None] | None) -> str:
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, patch.dict(SIZES, benchmark=size):
            simulate(f"{scratch}/data", "FIN", "benchmark", SEED)
            if reshape:
                reshape(Path(scratch, "data/FIN"))
            Path(scratch, "data").rename(folder)
    return str(folder)


def _merge_users(merged: pl.Expr, country: Path) -> None:
    tables = {path: pl.read_parquet(path) for path in (country / "orders.parquet", country / "sessions.parquet")}
    users = pl.concat(rows.select("user_id") for rows in tables.values()).unique().with_columns(merged=merged)
    for path, rows in tables.items():
        rows.with_columns(pl.col("user_id").replace_strict(*users)).write_parquet(path)


def _offer_every_store(country: Path) -> None:
    """Leaves orders only, and stores without hours or a radius."""
    for path in (*country.glob("sessions*"), *country.glob("slates*")):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    stores = pl.read_parquet(country / "stores.parquet")
    stores.drop("delivery_radius_km", "opening_hours").write_parquet(country / "stores.parquet")

"""The data sets, and the days on which each is tuned and reported."""

import hashlib
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks.cells import Skip, code_key, digest
from uvr_core.config import Config, read_config_file, resolve_config
from uvr_core.simulator.simulate import simulate
from uvr_core.simulator.sizes import DEFAULT_END

# UVR's defaults were developed on seed 0, so the benchmark's marketplace is one that they have not met.
SIMULATION_SEED = 1
PERIODS = {"quality": 0, "tuning": 1}  # how many windows each ends before the data does


@dataclass(frozen=True)
class DataSet:
    name: str
    country: str
    folder: Path
    end: date
    window_days: int
    simulated: bool = False  # then `name` is its size

    def window(self, back: int) -> tuple[date, date]:
        """The first day, and the day after the last, of the window that ends `back` windows before the data does."""
        end = self.end - timedelta(back * self.window_days)
        return end - timedelta(self.window_days), end

    @cached_property
    def key(self) -> str:
        if self.simulated:
            simulator = code_key("uvr_core/simulator/*.*", "uvr_core/geo.py", "uvr_core/clock.py")
            return digest(self.name, SIMULATION_SEED, simulator)
        files = sorted([*self.folder.glob("uvr.yaml"), *self.folder.glob(f"{self.country}/**/*.*")])
        return digest(*(hashlib.sha256(file.read_bytes()).hexdigest() for file in files))

    @cached_property
    def data(self) -> str:
        """The DATA folder. A simulation is made when it is first needed."""
        stamp = self.folder / "key"
        if self.simulated and not (stamp.exists() and stamp.read_text() == self.key):
            simulate(str(self.folder), self.country, self.name, SIMULATION_SEED)
            stamp.write_text(self.key)
        if not (self.folder / self.country).is_dir():
            raise Skip(f"{self.country} is not in {self.folder}, which --real names")
        return str(self.folder)

    def config(self, settings: dict[str, Any]) -> Config:
        """The set's own settings, such as its time zone, with these."""
        document, source = read_config_file(self.data)
        return resolve_config(document | settings, self.country, source)


def data_sets(real: Path, simulations: Path) -> list[DataSet]:
    return [
        DataSet("OMN", "OMN", real, date(2020, 2, 16), 14),
        DataSet("USA", "USA", real, date(2012, 12, 23), 28),
        *(DataSet(size, "FIN", simulations / size, DEFAULT_END, 14, True) for size in ("tiny", "demo", "medium")),
    ]

"""Stage 1: reads a country's tables and fixes the run's config, windows and schedule beside them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

from uvr_core.config import Config
from uvr_core.data.extract import extract_logs
from uvr_core.data.logs import Logs
from uvr_core.data.schedule import Schedule, plan_schedule
from uvr_core.data.windows import Windows, plan_windows


@dataclass(frozen=True)
class Extract:
    """The folder that every later stage starts from."""

    folder: Path

    @cached_property
    def logs(self) -> Logs:
        return Logs(self.folder)

    @cached_property
    def config(self) -> Config:
        return Config.model_validate_json((self.folder / "config.json").read_bytes())

    @cached_property
    def windows(self) -> Windows:
        return Windows.model_validate_json((self.folder / "windows.json").read_bytes())

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule.model_validate_json((self.folder / "schedule.json").read_bytes())

    @property
    def classifier_cutoffs(self) -> list[date]:
        return self.schedule.cutoffs


def extract(
    data: str, country: str, as_of: date | None, config: Config, out: Path, distrusted: Iterable[date] | None = ()
) -> Extract:
    """`distrusted` are the days whose classifiers must not be continued. None stands for all."""
    logs = extract_logs(data, country, as_of, config, out)
    (out / "config.json").write_text(config.model_dump_json())
    windows = plan_windows(logs, config)
    (out / "windows.json").write_text(windows.model_dump_json())
    (out / "schedule.json").write_text(plan_schedule(logs, config, windows, distrusted).model_dump_json())
    return Extract(out)

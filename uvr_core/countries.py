"""The packaged list of countries."""

from functools import cache
from importlib.resources import files

import yaml


@cache
def packaged_timezones() -> dict[str, str]:
    """Time zone by country code."""
    return yaml.safe_load(files("uvr_core").joinpath("countries.yaml").read_text())

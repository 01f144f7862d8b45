"""Deployment settings. They are read from the environment when the workflows are packaged or registered.

variable                 default                    meaning
UVR_IMAGE                pyflyte's --image          the image of every task
UVR_MLFLOW_URI                                      the pods' MLFLOW_TRACKING_URI
UVR_REDIS_URI                                       the pods' UVR_ONLINE_STORE
UVR_SECRET               uvr                        a Secret whose keys become every pod's variables, if it exists
UVR_POD_TEMPLATE         Flyte's default            a PodTemplate that every pod starts from
UVR_WORK                 Flyte's raw output prefix  a blob-store folder for the stages' files, and so for the cache
UVR_RESOURCES_<TASK>     see _SIZES                 such as cpu=8,mem=32Gi,disk=100Gi,minutes=90, or any part of it
UVR_GPU                  nvidia-a10g                the training pod's accelerator; `none` trains on the CPU
UVR_GPU_CONCURRENCY      4                          countries that train at once, in one execution
UVR_CPU_CONCURRENCY      10                         countries, or shards, in any other stage at once
UVR_COUNTRIES            the packaged 30            such as FIN,DNK,USA=America/New_York
UVR_DATA                                            the launch plans' DATA; without it, nothing is scheduled
UVR_CONFIG               DATA/uvr.yaml              the launch plans' config file
UVR_START_HOUR           3                          the local hour by which yesterday's logs are complete
UVR_NOTIFY_EMAIL                                    addresses, with commas, that hear of a failed scheduled run
UVR_NOTIFY_SLACK                                    the same, for Slack channels' addresses
UVR_NOTIFY_PAGERDUTY                                the same, for PagerDuty services' addresses

An address with a password belongs in the Secret, under the name that the pods read.
"""

import os
import re
from dataclasses import dataclass, replace
from zoneinfo import available_timezones

from uvr_core.countries import packaged_timezones
from uvr_core.errors import ConfigError


@dataclass(frozen=True)
class Size:
    """A task's requests, which are its limits too, and its timeout."""

    cpu: str
    mem: str
    disk: str
    minutes: str


_SIZES = {
    "EXTRACT": Size("4", "16Gi", "50Gi", "60"),
    "PUBLISH": Size("2", "16Gi", "20Gi", "60"),
    "CLASSIFIER": Size("3", "12Gi", "20Gi", "240"),  # fits the smallest machine with an A10G
    "SLATES": Size("8", "16Gi", "50Gi", "120"),
    "RANKERS": Size("8", "24Gi", "50Gi", "180"),
    "JUDGE": Size("4", "16Gi", "20Gi", "60"),
    "CONTROL": Size("500m", "1Gi", "1Gi", "20"),  # plan, summarise and the tasks between two stages
}
_QUANTITY = r"\d+(\.\d+)?(m|[KMGT]i|[kMGT])?"


def size(task: str) -> Size:
    variable = f"UVR_RESOURCES_{task}"
    parts = _items(variable)
    for part in parts:
        if not re.fullmatch(rf"(cpu|mem|disk)={_QUANTITY}|minutes=[1-9]\d*", part):
            raise ConfigError(f"{variable}: {part!r} is not a part of a size such as cpu=8,mem=32Gi,disk=1Ti,minutes=9")
    return replace(_SIZES[task], **dict(part.split("=") for part in parts))


def _text(variable: str) -> str | None:
    return os.environ.get(variable, "").strip() or None


def _items(variable: str) -> list[str]:
    return [item.strip() for item in (_text(variable) or "").split(",") if item.strip()]


def _number(variable: str, default: int, allowed: range) -> int:
    text = _text(variable) or str(default)
    if not text.isdecimal() or int(text) not in allowed:
        raise ConfigError(f"{variable} must be a whole number from {allowed[0]} to {allowed[-1]}, not {text!r}")
    return int(text)


def _address(variable: str) -> str | None:
    """Anyone who can see a task can read its variables and inputs."""
    address = _text(variable)
    if address and re.search(r"://.*(:.*@|\?)", address):
        raise ConfigError(f"{variable} may hold no password or query. Put those in the Secret that UVR_SECRET names.")
    return address


def _countries() -> dict[str, str]:
    zones = {}
    for item in _items("UVR_COUNTRIES"):
        code, _, zone = item.partition("=")
        zones[code] = zone or packaged_timezones().get(code, "")
        if zones[code] not in available_timezones():
            raise ConfigError(f"UVR_COUNTRIES: {code} needs an IANA time zone, as in {code}=Europe/Helsinki")
    return zones or packaged_timezones()


IMAGE = _text("UVR_IMAGE")
SECRET = _text("UVR_SECRET") or "uvr"
POD_TEMPLATE = _text("UVR_POD_TEMPLATE")
WORK = _address("UVR_WORK")
_PASSED_ON = {
    "MLFLOW_TRACKING_URI": _address("UVR_MLFLOW_URI"),
    "UVR_ONLINE_STORE": _address("UVR_REDIS_URI"),
    "UVR_WORK": WORK,
    "UVR_COUNTRIES": _text("UVR_COUNTRIES"),
}
ENVIRONMENT = {"UVR_IN_POD": "1"} | {name: value for name, value in _PASSED_ON.items() if value}

GPU = None if _text("UVR_GPU") == "none" else _text("UVR_GPU") or "nvidia-a10g"
GPU_CONCURRENCY = _number("UVR_GPU_CONCURRENCY", 4, range(1, 1001))
CPU_CONCURRENCY = _number("UVR_CPU_CONCURRENCY", 10, range(1, 1001))

COUNTRIES = _countries()  # time zone by code
DATA = _address("UVR_DATA")
CONFIG = _address("UVR_CONFIG")
START_HOUR = _number("UVR_START_HOUR", 3, range(23))
NOTIFY_EMAIL = _items("UVR_NOTIFY_EMAIL")
NOTIFY_SLACK = _items("UVR_NOTIFY_SLACK")
NOTIFY_PAGERDUTY = _items("UVR_NOTIFY_PAGERDUTY")

"""UVR_HOME: the folder of the embedded MLflow and online store, which serve one machine."""

import os
from pathlib import Path

from uvr_core.errors import ConfigError


def home() -> Path:
    """An absolute path. The folder may not exist yet."""
    return Path(os.environ.get("UVR_HOME") or ".uvr").expanduser().resolve()


def in_pod() -> bool:
    """Whether this is a pod that Flyte started, or one whose manifest sets UVR_IN_POD.

    Kubernetes' own variables are no sign: notebooks and CI jobs have them too, and keep their disk for a whole run.
    """
    return bool(os.environ.get("FLYTE_INTERNAL_EXECUTION_ID") or os.environ.get("UVR_IN_POD"))


def refuse_in_pod(what: str, variable: str) -> None:
    """Call before using the embedded `what`, whose server `variable` would name."""
    if in_pod():
        raise ConfigError(f"The embedded {what} would vanish with this pod. Set {variable} to a server's address.")

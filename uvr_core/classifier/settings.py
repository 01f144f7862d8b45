"""The classifier's settings. A plain dataclass, which the config validates, so that pydantic is not needed here."""

from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class ClassifierSettings:
    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "allow_inf_nan": False}


# What each of the paper's versions changes from the defaults.
PAPER_RECIPES: dict[str, dict[str, Any]] = {"paper": {}, "paper-v1": {}, "paper-v2": {}}

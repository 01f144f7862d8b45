"""What makes two runs the same run."""

import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Self

import uvr_core
from uvr_core.stages.extract import Extract


@dataclass(frozen=True)
class RunKey:
    data: str  # covers the country and as_of too
    config: str
    code: str
    parent: str  # the full training that its classifier continues, and the checkpoints since

    @classmethod
    def of(cls, extract: Extract) -> Self:
        config = extract.config.model_dump_json(exclude={"operations"})
        parent = extract.schedule.model_dump_json()
        return cls(extract.logs.manifest.digest[:16], _digest(config), code_digest(), _digest(parent))

    def __str__(self) -> str:
        return _digest(self.data, self.config, self.code, self.parent)


@cache
def code_digest() -> str:
    """Of uvr_core's source, wherever it is installed, and the learners' releases."""
    root = Path(uvr_core.__file__).parent
    sources = (f"{path.relative_to(root).as_posix()}\n{path.read_text('utf-8')}" for path in root.rglob("*.py"))
    return _digest(*sorted(sources), *learner_releases())


def learner_releases() -> list[str]:
    """As pip requirements, which are the same for a CPU and a CUDA build."""
    return [f"{name}=={version(name).partition('+')[0]}" for name in ("catboost", "torch")]


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]

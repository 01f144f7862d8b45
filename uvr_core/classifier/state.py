"""A training run's progress in one file, so that another machine can carry on from it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np

from uvr_core.classifier.checkpoint import DESCRIPTION, WEIGHTS

_ARRAYS = ("weights", "moments", "best", "files")


@dataclass
class State:
    run: str  # a digest of the inputs
    checkpoints: int = 0  # how many are finished
    curves: list[dict[str, Any]] = field(default_factory=list)  # a row for each finished epoch
    # Until the first checkpoint is finished: the model, its optimiser, and the best epoch's model.
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    moments: dict[str, np.ndarray] = field(default_factory=dict)
    best: dict[str, np.ndarray] = field(default_factory=dict)
    files: dict[str, np.ndarray] = field(default_factory=dict)  # the bytes of the finished checkpoints

    def add(self, checkpoint: Path) -> None:
        """Takes in the next finished checkpoint."""
        for name in (DESCRIPTION, WEIGHTS):
            self.files[f"{self.checkpoints}.{name}"] = np.fromfile(checkpoint / name, dtype=np.uint8)
        self.checkpoints += 1
        self.weights, self.moments, self.best = {}, {}, {}

    def save(self, path: Path) -> None:
        arrays = {f"{group}:{name}": array for group in _ARRAYS for name, array in getattr(self, group).items()}
        header = json.dumps({"run": self.run, "checkpoints": self.checkpoints, "curves": self.curves})
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            np.savez(file, header=np.array(header), **arrays)
        partial.replace(path)

    @classmethod
    def resume(cls, path: Path, run: str) -> Self:
        """The state in `path`, or a fresh one if that is absent, damaged or another run's."""
        try:
            with np.load(path) as saved:
                state = cls(**json.loads(saved["header"].item()))
                for key in saved.keys() - {"header"}:
                    group, name = key.split(":")
                    getattr(state, group)[name] = saved[key]
        except (FileNotFoundError, EOFError, BadZipFile, KeyError, ValueError):
            return cls(run)
        return state if state.run == run else cls(run)

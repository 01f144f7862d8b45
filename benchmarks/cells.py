"""Cells: the pieces of a benchmark that run, and are kept, one at a time."""

import ast
import hashlib
import json
import os
import platform
import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

ROOT = Path(__file__).parent.parent
_LIBRARIES = ("catboost", "numpy", "polars", "torch")

Row = dict[str, Any]
Suite = Literal["short", "full", "by name"]


class Skip(Exception):
    """A cell cannot run here. The message says why."""


@dataclass(frozen=True)
class Cell:
    name: str  # such as quality/OMN/default/0
    key: str  # of the code, settings and data that decide its result
    run: Callable[[Path], list[Row]]  # given an empty folder for files that it wants kept
    suite: Suite = "full"


class Results:
    """A folder for each cell. Its record is written last, so a cell that was broken off has none."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def folder(self, cell: Cell) -> Path:
        return self.root / "cells" / cell.name

    def record(self, cell: Cell) -> Row | None:
        """None if the cell has not run, or ran with other code, settings or data."""
        path = self.folder(cell) / "record.json"
        record = json.loads(path.read_bytes()) if path.exists() else None
        return record if record and record["key"] == cell.key else None

    def run(self, cell: Cell) -> Row:
        folder, began = self.folder(cell), time.monotonic()
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        rows = cell.run(folder)
        record: Row = {"key": cell.key, "day": str(date.today()), "machine": machine(), "rows": rows}
        record["seconds"] = round(time.monotonic() - began, 1)
        (folder / "record.draft").write_text(json.dumps(record, indent=1))
        (folder / "record.draft").replace(folder / "record.json")
        return record

    def need(self, cell: Cell) -> Row:
        """The cell's record, after running it if it has none."""
        return self.record(cell) or self.run(cell)


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:16]


def source_digest(files: Iterable[Path]) -> str:
    """Python counts by its syntax tree, so that a comment or a reformatting reruns nothing."""
    return digest(*(ast.dump(ast.parse(f.read_bytes())) if f.suffix == ".py" else f.read_bytes() for f in files))


def code_key(*patterns: str, without: tuple[str, ...] = ()) -> str:
    """Of the repository's files that match, and of the releases of the numerical libraries."""
    files = {path for pattern in patterns for path in ROOT.glob(pattern)}
    files -= {path for pattern in without for path in ROOT.glob(pattern)}
    return digest(source_digest(sorted(files)), *map(version, _LIBRARIES))


def machine() -> str:
    threads = os.environ.get("OMP_NUM_THREADS")
    return f"{platform.machine()}, {os.cpu_count()} cores" + (f", OMP_NUM_THREADS={threads}" if threads else "")

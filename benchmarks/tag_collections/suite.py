"""The cells of the benchmark for collections.

collections/<set>          every contender on the reporting window
collections/<set>/tuning   the same on the tuning window, run only when named
collections/latency        a tag request over HTTP
"""

from collections.abc import Callable, Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.cells import Cell, Results, Row, Skip, code_key, digest
from benchmarks.markdown import table
from benchmarks.quality.data_sets import DataSet
from benchmarks.serving import own_home
from benchmarks.tag_collections.contest import Contest
from benchmarks.tag_collections.latency import latency

FULL_SETS = ("medium", "OMN", "USA")


class Collections:
    def __init__(self, results: Results, data_sets: list[DataSet]) -> None:
        self._results = results
        code = code_key("uvr_core/**/*.py", "benchmarks/tag_collections/*.py", "tests/serving/harness.py")
        served = digest(code, code_key("uvr_cli/*.py", "benchmarks/serving*.py"))
        self.cells = [Cell("collections/latency", served, partial(_run, latency))]
        for data_set in data_sets:
            name, key = f"collections/{data_set.name}", digest(code, data_set.key)
            reported, tuning = (partial(_run, partial(_contest, data_set, back)) for back in (0, 1))
            self.cells.append(Cell(name, key, reported, "full" if data_set.name in FULL_SETS else "by name"))
            self.cells.append(Cell(f"{name}/tuning", key, tuning, "by name"))

    def sections(self) -> list[str]:
        by_title: dict[str, list[Row]] = {}
        for cell in self.cells:
            record, window = self._results.record(cell), ", tuning window" * cell.name.endswith("/tuning")
            for row in record["rows"] if record else []:
                by_title.setdefault(row.pop("benchmark") + window, []).append(row)
        return [table(f"Tag {title}", rows) for title, rows in by_title.items()]


def _run(measure: Callable[[Path], Iterable[Row]], _kept: Path) -> list[Row]:
    if not find_spec("sentence_transformers"):
        raise Skip("the `collections` extra is not installed")
    with own_home() as folder:
        return list(measure(folder))


def _contest(data_set: DataSet, back: int, folder: Path) -> Iterable[Row]:
    return Contest(data_set, back, folder).rows()

"""The speed benchmarks as cells.

speed/<module>              a module whose `run()` returns rows
speed/stages/<data>         each task of one retrain
speed/interfaces/<data>     each command, and the Python API
speed/warm-start            fourteen days of warm starts
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks import interfaces, stages, warm_start
from benchmarks.cells import Cell, Results, Row, Suite, code_key, digest
from benchmarks.markdown import table
from benchmarks.workloads import Workload, workloads

_MODULES = ("classifier_training.py", "serving*.py")
_TEST_HELPERS = ("tests/classifier/reference.py", "tests/serving/harness.py")

_STAGES: dict[Suite, list[str]] = {
    "short": ["demo", "OMN", "USA"],
    "full": ["long-histories", "heavy-user", "wide-slates", "medium", "large-tenth", "large"],
    "by name": ["tiny"],
}
_INTERFACES: dict[Suite, list[str]] = {"short": ["tiny"], "full": ["demo", "OMN", "USA", "medium", "large"]}


class Speed:
    def __init__(self, results: Results, real: Path) -> None:
        self._results = results
        product = code_key("uvr_core/**/*.py", "uvr_cli/*.py", *_TEST_HELPERS)
        self.cells = []
        for pattern in _MODULES:
            key = digest(product, code_key(f"benchmarks/{pattern}"))
            # A module without `run` is another's helper.
            names = [
                path.stem for path in sorted(Path(__file__).parent.glob(pattern)) if "\ndef run(" in path.read_text()
            ]
            self.cells += [Cell(f"speed/{name}", key, partial(_run, name), "short") for name in names]

        known = workloads(real, results.root / "simulations")
        harness = (
            f"benchmarks/{name}.py" for name in ("stages", "interfaces", "warm_start", "meter", "quality/recipes")
        )
        code = digest(product, code_key("tasks/*.py", "workflows/*.py", *harness))

        def add(name: str, measure: Callable[[Workload], list[Row]], data: str, suite: Suite) -> None:
            key = digest(code, known[data].key)
            self.cells.append(Cell(f"speed/{name}", key, lambda _folder: measure(known[data]), suite))

        for kind, measure, suites in (
            ("stages", stages.time_stages, _STAGES),
            ("interfaces", interfaces.time_interfaces, _INTERFACES),
        ):
            for suite, names in suites.items():
                for data in names:
                    add(f"{kind}/{data}", measure, data, suite)
        add("warm-start", lambda workload: warm_start.compare(workload.data()), "fortnight", "full")

    def sections(self) -> list[str]:
        rows = {cell.name: record["rows"] for cell in self.cells if (record := self._results.record(cell))}
        by_title: dict[str, list[Row]] = {}
        for name, own in rows.items():
            for row in own:
                by_title.setdefault(row.pop("benchmark", name), []).append(row)
        if (small := rows.get("speed/stages/large-tenth")) and (large := rows.get("speed/stages/large")):
            by_title["the large simulation against a tenth of it"] = stages.growth(small, large)
        return [table(f"Speed: {title}", own) for title, own in by_title.items()]


def _run(module: str, _folder: Path) -> list[Row]:
    return import_module(f"benchmarks.{module}").run()

"""The speed benchmarks as cells. Each is a module whose `run()` returns rows."""

from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.cells import Cell, Results, Row, code_key, digest
from benchmarks.markdown import table

_MODULES = ("classifier_training.py", "serving*.py")
_TEST_HELPERS = ("tests/classifier/reference.py", "tests/serving/harness.py")


class Speed:
    def __init__(self, results: Results) -> None:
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

    def sections(self) -> list[str]:
        sections = []
        for cell in self.cells:
            record, by_title = self._results.record(cell), dict[str, list[Row]]()
            for row in record["rows"] if record else []:
                by_title.setdefault(row.pop("benchmark", cell.name), []).append(row)
            sections += [table(f"Speed: {title}", rows) for title, rows in by_title.items()]
        return sections


def _run(module: str, _folder: Path) -> list[Row]:
    return import_module(f"benchmarks.{module}").run()

"""Choosing, keeping and resuming cells."""

import json

import click
import pytest
from click.testing import CliRunner

from benchmarks.__main__ import choose, main, run
from benchmarks.cells import Cell, Results, Skip, source_digest


def test_a_run_resumes_past_failures_and_reruns_what_changed(tmp_path):
    results, calls = Results(tmp_path), []

    def cell(name, key="old", error=None):
        def work(_folder):
            calls.append(name)
            if error:
                raise error
            return [{"key": key}]

        return Cell(name, key, work)

    cells = [cell("a", error=ValueError()), cell("b", error=Skip("no data")), cell("c"), cell("d")]
    assert run(cells, results, again=False) == {"a": "failed: ValueError", "b": "skipped: no data"}
    calls.clear()
    assert results.record(cell("d", "new")) is None
    assert run([cell("a"), cell("c"), cell("d", "new")], results, again=False) == {}
    assert calls == ["a", "d"]
    run([cell("c", error=ValueError())], results, again=True)
    assert results.record(cell("c")) is None


def test_code_counts_and_comments_do_not(tmp_path):
    def key(text):
        (tmp_path / "a.py").write_text(text)
        return source_digest([tmp_path / "a.py"])

    assert key("x = 1") == key("x=1  # why") != key("x = 2")


def test_cells_are_chosen_by_suite_or_name():
    cells = [Cell(f"x/{suite}", "", list, suite) for suite in ("short", "full", "by name")]
    assert choose(cells, (), full=False) == cells[:1]
    assert choose(cells, (), full=True) == cells[:2]
    assert choose(cells, ("*/by*",), full=False) == cells[2:]
    with pytest.raises(click.UsageError, match="No cell matches 'y'"):
        choose(cells, ("x/*", "y"), full=False)


def test_a_report_holds_what_ran_and_why_the_rest_did_not(tmp_path):
    names = ["quality/OMN/popularity/0", "quality/tiny/oracle/0", "ab/tiny/oracle"]
    outcome = CliRunner().invoke(main, [*names, "--out", tmp_path, "--real", tmp_path / "absent"])
    assert outcome.exit_code == 0, outcome.output
    found = json.loads((tmp_path / "results.json").read_bytes())
    assert found["missing"][names[0]].startswith("skipped: OMN is not in")
    assert set(found["cells"]) == {*names[1:], "quality/tiny/production/0"}
    assert all(row["exact"] > 0 for row in found["cells"]["ab/tiny/oracle"]["rows"] if row["metric"] == "conversions")
    overall = found["cells"][names[1]]["rows"][0]["mrr"]["all"]["mrr"]
    assert f"| oracle | {overall:.3f}".replace("0.", ".") in (tmp_path / "results.md").read_text(encoding="utf-8")

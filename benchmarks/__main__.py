"""`python -m benchmarks`."""

import json
import traceback
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path

import click

from benchmarks.ab_test import AbTests
from benchmarks.cells import ROOT, Cell, Results, Row, Skip
from benchmarks.markdown import table
from benchmarks.quality.suite import Quality
from benchmarks.quality.tables import quality_sections
from benchmarks.speed import Speed
from benchmarks.tag_collections.suite import Collections

FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


@click.command()
@click.argument("patterns", nargs=-1)
@click.option("--full", is_flag=True, help="Run every cell that has no current result.")
@click.option("--again", is_flag=True, help="Rerun cells that have a current result too.")
@click.option("--list", "only_list", is_flag=True, help="Name the chosen cells, and write the report, but run none.")
@click.option("--out", type=FOLDER, default=ROOT / "bench-results", help="[default: bench-results]")
@click.option(
    "--real",
    type=FOLDER,
    default=ROOT.parent / "shared" / "real",
    envvar="UVR_REAL_DATA",
    show_envvar=True,
    help="The folder of the real data sets. Their cells are skipped without it.",
)
def main(patterns: tuple[str, ...], full: bool, again: bool, only_list: bool, out: Path, real: Path) -> None:
    """Run benchmarks, and write results.md and results.json.

    Alone, it measures the short suite afresh. PATTERNS, such as 'quality/OMN/*', choose cells by name instead.
    """
    results = Results(out)
    speed, quality = Speed(results, real), Quality(results, real)
    ab_tests = AbTests(results, quality)
    collections = Collections(results, quality.data_sets)
    cells = [*speed.cells, *quality.cells, *ab_tests.cells, *collections.cells]
    chosen = choose(cells, patterns, full)
    if only_list:
        for cell in chosen:
            click.echo(f"{cell.name}: {'done' if results.record(cell) else 'to run'}")
    problems = {} if only_list else run(chosen, results, again or not (full or patterns))

    records = {cell.name: record for cell in cells if (record := results.record(cell))}
    missing = {cell.name: problems.get(cell.name, "not run") for cell in cells if cell.name not in records}
    missing = {cell.name: missing[cell.name] for cell in cells if cell.name in missing and _owed(cell, problems)}
    machines = "; ".join(sorted({record["machine"] for record in records.values()}))
    sections = [f"# Benchmarks\n\n{len(records)} cells, measured on: {machines or 'nothing'}.", *speed.sections()]
    sections += [*quality_sections(quality, results), *ab_tests.sections(), *collections.sections(), _missing(missing)]
    out.mkdir(parents=True, exist_ok=True)
    (out / "results.md").write_text("\n\n".join(filter(None, sections)) + "\n", encoding="utf-8")
    (out / "results.json").write_text(json.dumps({"cells": records, "missing": missing}, indent=1))
    click.echo(f"Wrote {out / 'results.md'} and results.json.")
    if failed := [name for name, problem in problems.items() if problem.startswith("failed")]:
        raise click.ClickException(f"These cells failed: {', '.join(failed)}")


def choose(cells: list[Cell], patterns: tuple[str, ...], full: bool) -> list[Cell]:
    for pattern in patterns:
        if not any(fnmatchcase(cell.name, pattern) for cell in cells):
            raise click.UsageError(f"No cell matches {pattern!r}. `--list '*'` names them all.")
    if patterns:
        return [cell for cell in cells if any(fnmatchcase(cell.name, pattern) for pattern in patterns)]
    return [cell for cell in cells if cell.suite == "short" or (full and cell.suite == "full")]


def run(cells: list[Cell], results: Results, again: bool) -> dict[str, str]:
    """Runs the cells, past any that fail. Returns why, for each that has no result."""
    problems = {}
    for cell in [cell for cell in cells if again or not results.record(cell)]:
        try:
            outcome = f"{(results.run if again else results.need)(cell)['seconds']} s"
        except Skip as reason:
            outcome = problems[cell.name] = f"skipped: {reason}"
        except Exception as error:
            traceback.print_exc()
            outcome = problems[cell.name] = f"failed: {type(error).__name__}"
        click.echo(f"{cell.name}: {outcome}")
    return problems


def _owed(cell: Cell, problems: dict[str, str]) -> bool:
    return cell.suite != "by name" or cell.name in problems


def _missing(reasons: dict[str, str]) -> str:
    groups = defaultdict(list)
    for name, reason in reasons.items():
        *group, own = name.split("/", 2)
        groups["/".join(group), reason].append(own)
    rows: list[Row] = [{"under": group, "why": why, "cells": ", ".join(own)} for (group, why), own in groups.items()]
    return table("Cells without a result", rows)


if __name__ == "__main__":
    main()

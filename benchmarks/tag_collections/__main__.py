"""`python -m benchmarks.tag_collections [medium] [OMN] [USA] [latency] [--tuning]` prints rows, and keeps nothing."""

import json
import tempfile
from pathlib import Path

import click

from benchmarks.cells import ROOT, Results, Skip
from benchmarks.quality.data_sets import data_sets
from benchmarks.tag_collections.suite import FULL_SETS, Collections


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*FULL_SETS, "tiny", "demo", "latency"]))
@click.option("--tuning", is_flag=True, help="Measure the window before the reported one.")
def main(names: tuple[str, ...], tuning: bool) -> None:
    """Measure the ranker for collections."""
    with tempfile.TemporaryDirectory(prefix="uvr-bench-") as scratch:
        suite = Collections(Results(Path(scratch)), data_sets(ROOT.parent / "shared/real", Path(scratch)))
        cells = {cell.name: cell for cell in suite.cells}
        for name in names or (*FULL_SETS, "latency"):
            cell = cells[f"collections/{name}" + "/tuning" * (tuning and name != "latency")]
            try:
                print(*map(json.dumps, cell.run(Path(scratch))), sep="\n")
            except Skip as reason:
                click.echo(reason, err=True)


if __name__ == "__main__":
    main()

"""A sweep as a table on the terminal, and as a page with its frontier."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from uvr_core.evaluation.charts import Axis
from uvr_core.evaluation.pages import render
from uvr_core.evaluation.sweep import Sweep


def sweep_page(sweep: Sweep) -> str:
    trials = [100 * point.trial_uplift for point in sweep.points]
    reorders = [100 * point.worst_reorder_uplift for point in sweep.points]
    x, y = Axis.around([0, *trials]), Axis.around([0, -100 * sweep.max_reorder_loss, *reorders])
    return render("sweep.html", sweep=sweep, x=x, y=y)


def print_sweep(sweep: Sweep) -> None:
    domains, chosen = list(sweep.points[0].reorder_uplift), sweep.chosen
    columns = (Column(name, justify="right") for name in ("new", "untried", *(f"rec\n{d}" for d in domains)))
    table = Table("setting", *columns, "", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for point in sweep.points:
        uplifts = point.trial_uplift, point.uplift["untried"].relative, *point.reorder_uplift.values()
        mark = "chosen" if point is chosen else "" if sweep.allows(point) else "out"
        table.add_row(point.label, *map("{:+.1%}".format, uplifts), mark, style="bold" if point is chosen else None)
    console = Console(markup=False, highlight=False, soft_wrap=True)
    console.print(
        f"{sweep.country}: MRR against {sweep.reference}, {sweep.first_day} to {sweep.last_day}", style="bold"
    )
    console.print(table)
    console.print(sweep.verdict)

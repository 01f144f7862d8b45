"""The end of a run: its tables on the terminal, the fleet's overview, and what makes it a failure."""

import logging
from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from uvr_core.errors import UvrError
from uvr_core.evaluation.overview import CountryRow, fleet_overview
from uvr_core.evaluation.results import SCORERS, DomainEvaluation, Estimate
from uvr_core.registry.tracking import Tracking
from uvr_core.stages.outcome import Outcome
from uvr_core.terms import DOMAINS

FLEET_EXPERIMENT = "uvr-fleet"
_COLUMNS = ("cs", "new", "untried", "rec", "all")
_COLOURS = {"promoted": "green", "held": "cyan", "blocked": "yellow", "failed": "red"}


def print_outcomes(outcomes: list[Outcome]) -> None:
    # Causes quote the user's data, which must not be read as markup.
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if len(outcomes) == 1:
        _print_country(console, outcomes[0])
    else:
        _print_fleet(console, outcomes)
    for outcome in outcomes:
        for alert in outcome.alerts:
            console.print(f"ALERT: {outcome.country} {alert}", style="bold red")
    if any(outcome.evaluation for outcome in outcomes):
        console.print(f"MLflow UI: {Tracking().how_to_open}")


def review_fleet(outcomes: list[Outcome]) -> str:
    """The overview as HTML, which is logged to MLflow too. An outage must not cost the run its summary."""
    rows = [CountryRow(o.country, o.status, "\n".join(o.alerts + o.causes), o.evaluation) for o in outcomes]
    page, counts = fleet_overview(rows), Counter(row.status for row in rows)
    day = max((str(outcome.as_of) for outcome in outcomes if outcome.as_of), default="")
    try:
        tracking = Tracking()
        with tracking.reach() as client:
            tags = {"as_of": day} | {f"outcome.{row.country}": row.status for row in rows}
            run = client.create_run(tracking.experiment(FLEET_EXPERIMENT), tags=tags, run_name=f"fleet {day}").info
            for status in _COLOURS:
                client.log_metric(run.run_id, f"countries/{status}", counts[status])
            client.log_text(run.run_id, page, "overview.html")
            client.set_terminated(run.run_id, "FAILED" if counts["failed"] else "FINISHED")
    except UvrError as error:
        logging.getLogger(__name__).warning("The overview was not logged. %s", error)
    return page


def problems(outcomes: list[Outcome], with_alerts: bool) -> str:
    """Empty if the run succeeded."""
    lines = [f"{o.country} failed in {stage}: {cause}" for o in outcomes for stage, cause in o.failures.items()]
    alerts = [f"{outcome.country} {alert}" for outcome in outcomes for alert in outcome.alerts if with_alerts]
    return "\n".join(lines + alerts)


def _print_country(console: Console, outcome: Outcome) -> None:
    if not outcome.evaluation:
        return
    for result in outcome.evaluation.domains:
        own = outcome.domains[result.domain]
        console.print(f"\n{outcome.country} {result.domain}, as of {outcome.as_of}", style="bold")
        if result.mrr:
            console.print(_mrr_table(result))
        console.print(f"Decision: {own.summary}", style=_COLOURS[own.status])
        for warning in result.decision.warnings:
            console.print(f"Warning: {warning}", style="yellow")
    console.print(f"\nReport: {outcome.report_uri}")


def _mrr_table(result: DomainEvaluation) -> Table:
    table = _table(result.metric, *_COLUMNS)
    for scorer in (name for name in SCORERS if name != "classifier" or result.domain in DOMAINS):
        found = result.mrr.get(scorer, {})
        cells = [_with_margin(found[c]) if c in found else "-" for c in _COLUMNS]
        table.add_row(scorer, *(cells if found else ["absent"]), style="bold" if scorer == "ranker" else None)
    table.add_section()
    if changes := result.against_champion:
        table.add_row("vs champion", *(f"{changes[c].relative:+.1%}" if c in changes else "-" for c in _COLUMNS))
    counted = result.mrr.get("ranker", {})
    table.add_row("sessions", *(f"{counted[c].sessions:,}" if c in counted else "0" for c in _COLUMNS))
    return table


def _with_margin(estimate: Estimate) -> str:
    """Without leading zeros, so that the table fits 80 columns."""
    return f"{estimate.mrr:.3f} ±{estimate.high - estimate.mrr:.3f}".replace("0.", ".")


def _print_fleet(console: Console, outcomes: list[Outcome]) -> None:
    table = _table("country", "outcome", *(f"{domain}\nMRR {kind}" for domain in DOMAINS for kind in ("new", "all")))
    for outcome in outcomes:
        results = outcome.evaluation.domains if outcome.evaluation else []
        mrr = {(r.domain, kind): f"{e.mrr:.3f}" for r in results for kind, e in r.mrr.get("ranker", {}).items()}
        cells = (mrr.get((domain, kind), "-") for domain in DOMAINS for kind in ("new", "all"))
        table.add_row(outcome.country, Text(outcome.status, _COLOURS[outcome.status]), *cells)
    console.print(table)
    for outcome in outcomes:
        for cause in outcome.causes:
            console.print(f"{outcome.country} {cause}")
    console.print(", ".join(f"{count} {status}" for status, count in Counter(o.status for o in outcomes).most_common()))


def _table(first: str, *others: str) -> Table:
    return Table(first, *(Column(name, justify="right") for name in others), box=box.SIMPLE_HEAD, show_edge=False)

"""The registry at a glance, on a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from uvr_core.registry.audit import Entry, trail
from uvr_core.registry.champion import Champion, Standing
from uvr_core.registry.models import Registry
from uvr_core.registry.runs import blocks_in_a_row
from uvr_core.terms import SCOPES


def print_status(registry: Registry, country: str | None, history: bool) -> None:
    table = Table("model", "champion", "as of", "latest", "as of", "gate", box=box.SIMPLE_HEAD, show_edge=False)
    notes = []
    for code in [country] if country else registry.countries():
        for domain in SCOPES:
            champion = Champion(registry, code, domain)
            standing = champion.standing()
            if not standing.versions:
                continue
            table.add_row(champion.name, *_cells(standing))
            if standing.pin:
                notes.append(f"{champion.name} is pinned {standing.pin}")
            if blocks := blocks_in_a_row(registry.tracking, code, domain):
                notes.append(f"{champion.name} was blocked on its last {f'{blocks} days' if blocks > 1 else 'day'}")
            if history:
                notes += [_describe(champion.name, entry) for entry in trail(registry.tracking, champion.name)]
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not table.rows:
        console.print(f"MLflow at {registry.tracking.address} has no model{f' for {country}' if country else 's'} yet.")
        return
    console.print(table)
    for note in notes:
        console.print(note)


def _cells(standing: Standing) -> tuple[str, ...]:
    latest = standing.versions[max(standing.versions)]
    live = (standing.champion, standing.versions[standing.champion].as_of) if standing.champion else ("none", "")
    verdict = "rolled back" if latest.rolled_back else latest.gate
    return tuple(map(str, (*live, latest.number, latest.as_of, verdict)))


def _describe(name: str, entry: Entry) -> str:
    move = f"{entry.after}" if entry.before in (None, entry.after) else f"{entry.before} -> {entry.after}"
    line = f"{entry.time:%Y-%m-%d %H:%M:%S} UTC  {name}  {entry.action} {move}  by {entry.by}"
    return line + (f": {entry.reason}" if entry.reason else "") + ("" if entry.confirmed else "  (unconfirmed)")

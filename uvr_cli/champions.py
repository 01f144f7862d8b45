"""What `uvr promote` and `uvr rollback` share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from uvr_core.errors import UvrError
from uvr_core.terms import SCOPES, Scope

if TYPE_CHECKING:
    from uvr_core.registry.audit import Entry
    from uvr_core.registry.champion import Champion

MAX_REASON = 500


def model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    command = click.option("--reason", default="", callback=_one_line, help="For the audit trail.")(command)
    command = click.option("--domain", type=click.Choice(SCOPES), help="[default: each that has a model]")(command)
    return click.option("--country", required=True, help="Such as FIN.")(command)


def change_champions(
    country: str, domain: Scope | None, version: int | None, change: "Callable[[Champion], Entry]"
) -> None:
    """Applies the change to each domain that is meant. One that refuses does not hold back the other."""
    from uvr_core.registry.champion import Champion, NothingToUndo
    from uvr_core.registry.models import Registry

    registry = Registry()
    domains = [domain] if domain else [each for each in SCOPES if registry.versions(country, each)]
    if not domains:
        raise UvrError(f"MLflow at {registry.tracking.address} has no model for {country}.")
    if version and len(domains) > 1:
        raise click.UsageError("Each domain numbers its own versions: add --domain.")
    refusals, idle = [], []
    for champion in (Champion(registry, country, each) for each in domains):
        try:
            entry = change(champion)
        except NothingToUndo as note:
            idle.append(str(note))
            continue
        except UvrError as error:
            refusals.append(str(error))
            continue
        pinned = ", pinned until `uvr rollback --release`" if champion.standing().pin else ", not pinned"
        click.echo(f"{champion.name}: the champion is version {entry.after}{pinned}")
    # Failing after a change that worked would invite a retry, which rolls back one step too far.
    if refusals or len(idle) == len(domains):
        raise UvrError("\n".join(refusals + idle))
    for note_text in idle:
        click.echo(note_text)


def _one_line(_context: click.Context, _option: click.Parameter, reason: str) -> str:
    if len(reason) > MAX_REASON or not reason.isprintable():
        raise click.BadParameter(f"give one line of at most {MAX_REASON} characters")
    return reason

"""`uvr rollback`."""

import click

from uvr_cli.champions import change_champions, model_options
from uvr_core.terms import Scope


@click.command()
@model_options
@click.option("--to", "version", type=click.IntRange(1, 2**31 - 1), help="[default: the champion before this one]")
@click.option("--release", is_flag=True, help="Lift the pin instead, so that the next model to pass goes live.")
def rollback(country: str, domain: Scope | None, reason: str, version: int | None, release: bool) -> None:
    """Return to a former champion, and pin it there until it is released."""
    if release and version:
        raise click.UsageError("--release moves no champion, so it takes no --to.")
    change_champions(
        country,
        domain,
        version,
        lambda champion: champion.release(reason) if release else champion.roll_back(version, reason),
    )

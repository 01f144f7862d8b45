"""`uvr promote`."""

import click

from uvr_cli.champions import change_champions, model_options
from uvr_core.terms import Scope


@click.command()
@model_options
@click.option("--version", type=click.IntRange(1, 2**31 - 1), help="[default: the latest]")
@click.option("--force", is_flag=True, help="Even if it was blocked, never judged or rolled back.")
def promote(country: str, domain: Scope | None, reason: str, version: int | None, force: bool) -> None:
    """Make a version the champion, once its bundle has been verified."""
    change_champions(country, domain, version, lambda champion: champion.promote(version, reason, force))

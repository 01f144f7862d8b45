"""`uvr status`."""

import click


@click.command()
@click.option("--country", help="[default: every country with a model]")
@click.option("--history", is_flag=True, help="Also list each promotion, rollback and release.")
def status(country: str | None, history: bool) -> None:
    """Show each model's champion, its latest version, and any pin or run of blocks."""
    from uvr_core.registry.models import Registry
    from uvr_core.registry.status import print_status

    print_status(Registry(), country, history)

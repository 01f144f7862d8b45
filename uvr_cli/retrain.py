"""`uvr retrain`."""

from datetime import datetime

import click


@click.command()
@click.argument("data")
@click.option("--country", required=True, help="The code that names the country's folder, such as FIN.")
@click.option("--as-of", type=click.DateTime(["%Y-%m-%d"]), help="[default: the day after the last order]")
@click.option("--config", metavar="FILE", help="[default: DATA/uvr.yaml, if it exists]")
@click.option("--dry-run", is_flag=True, help="Register and judge, but leave the champion and the online store alone.")
def retrain(data: str, country: str, as_of: datetime | None, config: str | None, dry_run: bool) -> None:
    """Retrain, gate and promote a country's rankers, by running the Flyte workflow on this machine."""
    from workflows.retrain import retrain_country

    retrain_country(country=country, data=data, as_of=as_of and str(as_of.date()), config=config, dry_run=dry_run)

"""`uvr sweep`."""

from datetime import datetime

import click


@click.command()
@click.argument("data")
@click.option("--country", required=True, help="The code that names the country's folder, such as FIN.")
@click.option("--as-of", type=click.DateTime(["%Y-%m-%d"]), help="[default: the day after the last order]")
@click.option("--config", metavar="FILE", help="The file to read and to change.  [default: DATA/uvr.yaml]")
@click.option(
    "--trial-weight",
    "trial_weights",
    type=float,
    multiple=True,
    help="A weight to try, besides 1 and the current one. Repeat it for more.  [default: 1.5, 2, 3, 5 and 8]",
)
@click.option(
    "--negatives",
    type=int,
    multiple=True,
    help="Negatives a session to try, or max_pairs for PairLogit.  [default: half and twice the current]",
)
@click.option(
    "--max-reorder-loss", default=0.15, show_default=True, help="The share of reorder MRR that a domain may lose."
)
@click.option("--dry-run", is_flag=True, help="Choose, but leave the config file alone.")
def sweep(
    data: str,
    country: str,
    as_of: datetime | None,
    config: str | None,
    trial_weights: tuple[float, ...],
    negatives: tuple[int, ...],
    max_reorder_loss: float,
    dry_run: bool,
) -> None:
    """Choose a country's balance of trials and reorders, and write it to the config."""
    from workflows.sweep import sweep_country

    sweep_country(
        country=country,
        data=data,
        as_of=as_of and str(as_of.date()),
        config=config,
        trial_weights=list(trial_weights) or None,
        negatives=list(negatives) or None,
        max_reorder_loss=max_reorder_loss,
        dry_run=dry_run,
    )

"""`uvr simulate`."""

from datetime import datetime

import click

from uvr_core.simulator.sizes import DEFAULT_END, SIZES


@click.command()
@click.argument("data")
@click.option("--countries", default="FIN", show_default=True, help="Codes with commas between them, or `all`.")
@click.option("--size", type=click.Choice(list(SIZES)), default="demo", show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option(
    "--end",
    type=click.DateTime(["%Y-%m-%d"]),
    default=str(DEFAULT_END),
    show_default=True,
    help="The first day that is not simulated.",
)
def simulate(data: str, countries: str, size: str, seed: int, end: datetime) -> None:
    """Write a synthetic marketplace's logs to DATA, a folder or an object-store URI."""
    from uvr_core.countries import packaged_timezones
    from uvr_core.simulator import simulate as simulator

    codes = [code.strip() for code in countries.upper().split(",")]
    codes = list(packaged_timezones() if codes == ["ALL"] else dict.fromkeys(codes))
    for code in codes:
        simulator.check_country(code)
    for code in codes:
        made = simulator.simulate(data, code, size, seed, end.date())
        click.echo(
            f"{made.folder}: {made.orders:,} orders by {made.users:,} users at {made.stores:,} stores "
            f"from {made.first_day}, and {made.sessions:,} sessions from {made.first_logged_day}, until {made.end}"
        )

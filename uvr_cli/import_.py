"""`uvr import`."""

from pathlib import Path

import click


@click.group("import")
def import_() -> None:
    """Convert a public dataset to UVR's tables."""


@import_.command()
@click.argument("source", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("data", type=click.Path(file_okay=False, path_type=Path))
def dhrd(source: Path, data: Path) -> None:
    """Convert the Delivery Hero Recommendation Dataset in SOURCE to a country for each market in DATA."""
    from uvr_core.data.dhrd import import_dhrd

    for made in import_dhrd(source, data):
        click.echo(
            f"{data / made.country}: {made.orders:,} orders from {made.product_rows:,} product rows, "
            f"and {made.stores:,} stores"
        )

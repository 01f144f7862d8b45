"""`uvr check`."""

import tempfile
from datetime import datetime
from pathlib import Path

import click


@click.command()
@click.argument("data")
@click.option("--country", required=True, help="The code that names the country's folder, such as FIN.")
@click.option("--as-of", type=click.DateTime(["%Y-%m-%d"]), help="[default: the day after the last order]")
@click.option("--config", "config_path", metavar="FILE", help="[default: DATA/uvr.yaml, if it exists]")
@click.option(
    "--set-aside", type=click.Path(dir_okay=False, path_type=Path), help="Save bad rows to this Parquet file."
)
def check(data: str, country: str, as_of: datetime | None, config_path: str | None, set_aside: Path | None) -> None:
    """Read a country's logs in DATA, and say what a retrain would do. Fails only if a retrain would refuse."""
    import shutil

    from uvr_core.config import load_config
    from uvr_core.data.audit import SET_ASIDE
    from uvr_core.data.extract import extract_logs
    from uvr_core.data.summary import describe_tables, describe_windows
    from uvr_core.data.windows import plan_windows

    if set_aside and (set_aside.exists() or not set_aside.parent.is_dir()):
        raise click.BadParameter("give a new file in an existing folder", param_hint="--set-aside")
    config = load_config(data, country, config_path)
    with tempfile.TemporaryDirectory(prefix="uvr-check-") as folder:
        try:
            logs = extract_logs(data, country, as_of.date() if as_of else None, config, Path(folder))
        finally:
            if set_aside and Path(folder, SET_ASIDE).exists():
                shutil.move(Path(folder, SET_ASIDE), set_aside)
        click.echo("\n".join(describe_tables(logs)))
        click.echo("\n".join(describe_windows(logs, plan_windows(logs, config), config)))

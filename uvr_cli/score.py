"""`uvr score`."""

import tempfile
from datetime import datetime
from pathlib import Path
from typing import Literal

import click

DATE = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.argument("data")
@click.option("--country", required=True, help="The code that names the country's folder, such as FIN.")
@click.option("--from", "start", type=DATE, required=True, help="The first local day.")
@click.option("--to", "end", type=DATE, required=True, help="The day after the last.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True, help="A Parquet file.")
@click.option("--model", type=click.Choice(["champion", "latest"]), default="champion", show_default=True)
@click.option("--config", "config_path", metavar="FILE", help="[default: DATA/uvr.yaml, if it exists]")
def score(
    data: str,
    country: str,
    start: datetime,
    end: datetime,
    out: Path,
    model: Literal["champion", "latest"],
    config_path: str | None,
) -> None:
    """Rank every logged session of some days, and write session_id, store_id, score and rank."""
    from uvr_core.config import load_config
    from uvr_core.data.extract import extract_logs
    from uvr_core.registry.models import Registry
    from uvr_core.stages.score import write_scores
    from uvr_core.terms import DOMAINS

    if start >= end:
        raise click.BadParameter("it is excluded, so it must be later than --from", param_hint="--to")
    if not out.parent.is_dir():
        raise click.BadParameter(f"the folder {out.parent} does not exist", param_hint="--out")
    config, registry = load_config(data, country, config_path), Registry()
    versions = {domain: number for domain in DOMAINS if (number := registry.version(country, domain, model))}
    if not versions:
        remedy = ", or pass `--model latest` for one that the gate blocked" if model == "champion" else ""
        raise click.ClickException(f"{country} has no {model} model. Run `uvr retrain`{remedy}.")
    with tempfile.TemporaryDirectory(prefix="uvr-score-") as scratch:
        bundles = {d: registry.download(country, d, number, Path(scratch, d)) for d, number in versions.items()}
        logs = extract_logs(data, country, min(end.date(), config.clock.today()), config, Path(scratch, "logs"))
        tally = write_scores(logs, config, bundles, start.date(), out)
        notes = [f"{notice.table}: {notice.count:,} {notice.message}" for notice in logs.manifest.notices]
    notes += [f"{count:,} {d} sessions are left out: it has no {model} model" for d, count in tally.no_model.items()]
    if tally.no_candidates:
        notes.append(f"{tally.no_candidates:,} sessions are left out: no store was open and in reach")
    if logs.manifest.as_of < end.date():
        notes.append(f"sessions from {logs.manifest.as_of} on are left out: that day is not over")
    for note in notes:
        click.echo(f"Note: {note}.", err=True)
    used = " and ".join(f"{domain} version {number}" for domain, number in versions.items())
    click.echo(f"Wrote {tally.rows:,} scores for {tally.sessions:,} sessions to {out}, with {used}.")

"""The tasks that see every country: the first, the last, and those between two stages."""

import time
from dataclasses import replace
from datetime import date, datetime
from html import escape

import click
from flytekit import Deck, task

from tasks import deployment
from tasks.job import Job
from tasks.pods import on_cpu
from tasks.workspace import Workspace
from uvr_core.errors import UvrError


class RunFailed(click.ClickException):
    """Both `pyflyte run` and `uvr` print this kind of error without a traceback."""


@task(**on_cpu("CONTROL"))
def plan(
    data: str,
    countries: list[str] | None,
    as_of: str | None,
    config: str | None,
    dry_run: bool,
    kickoff_time: datetime | None,
) -> list[Job]:
    """Makes a job for each country."""
    from uvr_core.config import check_country_code

    codes = list(dict.fromkeys(deployment.COUNTRIES if countries is None else countries))
    try:
        for code in codes:
            check_country_code(code)
        day = str(date.fromisoformat(as_of)) if as_of else ""
    except UvrError as error:
        raise RunFailed(str(error)) from None
    except ValueError:
        raise RunFailed(f"as_of must be a date such as 2025-01-31, not {as_of!r}") from None
    if not codes:
        raise RunFailed("The list of countries is empty.")
    kickoff = kickoff_time.isoformat() if kickoff_time else ""
    return [
        Job(code, data, config or "", day, kickoff, dry_run, time.time(), Workspace.new(code).folder) for code in codes
    ]


@task(**on_cpu("CONTROL"))
def survivors(jobs: list[Job | None]) -> list[Job]:
    """Drops the jobs that failed. Flyte gives None for one whose pod did."""
    return _alive(jobs)


@task(**on_cpu("CONTROL"))
def split(jobs: list[Job | None]) -> list[Job]:
    """As `survivors`, but a job with several shards becomes a copy for each."""
    return [
        replace(job, shard=shard if job.shards > 1 else None) for job in _alive(jobs) for shard in range(job.shards)
    ]


@task(**on_cpu("CONTROL"))
def join(jobs: list[Job | None]) -> list[Job]:
    """The jobs whose every shard survived, each with the time of its slowest."""
    copies: dict[str, list[Job]] = {}
    for job in _alive(jobs):
        copies.setdefault(job.folder, []).append(job)
    slowest = (max(own, key=lambda job: sum(job.seconds.values())) for own in copies.values())
    return [replace(job, shard=None) for job in slowest if len(copies[job.folder]) == job.shards]


def _alive(jobs: list[Job | None]) -> list[Job]:
    return [job for job in jobs if job and not job.failed]


@task(**on_cpu("CONTROL", retries=0), enable_deck=True, deck_fields=())
def summarise(planned: list[Job], published: list[Job], judged: list[Job]) -> dict[str, str]:
    """Says what became of each country and removes its user data. Fails if any country failed."""
    from uvr_core.stages import closing

    done = {"publish": {job.country for job in published}, "judge": {job.country for job in judged}}
    outcomes = []
    for job in planned:
        failures = job.files.failures()
        if not failures:  # a pod that never started leaves no note
            failures = {name: "not reached: see the pods in Flyte" for name in done if job.country not in done[name]}
        outcomes.append(closing.Outcome.of(job.country, job.files.read_text("outcome.json"), failures))
        job.files.clean_up()

    if len(planned) > 1:
        Deck("Overview", framed(closing.review_fleet(outcomes)))
    for job in planned:
        if report := job.files.read_text("report.html"):
            Deck(job.country, framed(report))
    closing.print_outcomes(outcomes)

    # Only a failed execution sends a notification, so an alert must fail a run that nobody watches.
    if problems := closing.problems(outcomes, with_alerts=bool(planned[0].kickoff_time)):
        raise RunFailed(problems)
    return {outcome.country: outcome.status for outcome in outcomes}


def framed(page: str) -> str:
    """A deck is a part of Flyte's page, so a whole page with its own styles needs a frame."""
    return f'<iframe sandbox srcdoc="{escape(page)}" style="width:95vw;height:90vh;border:0"></iframe>'

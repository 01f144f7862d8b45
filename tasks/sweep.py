"""The tasks that a sweep adds to those of a retrain."""

from flytekit import Deck, task

from tasks.fleet import RunFailed, framed
from tasks.job import Job, stage
from tasks.pods import on_cpu
from uvr_core.errors import UvrError


@task(**on_cpu("CONTROL"))
def request(
    jobs: list[Job], trial_weights: list[float] | None, negatives: list[int] | None, max_reorder_loss: float
) -> list[Job]:
    """Checks what is asked before any training, and leaves it with each job's files."""
    from uvr_core.evaluation.sweep import Request

    try:
        asked = Request.checked(trial_weights=trial_weights, negatives=negatives, max_reorder_loss=max_reorder_loss)
    except UvrError as error:
        raise RunFailed(str(error)) from None
    for job in jobs:
        job.files.write_text("request.json", asked.model_dump_json())
    return jobs


@task(**on_cpu("RANKERS"))
@stage
def sweep_rankers(job: Job) -> Job:
    """Fits and measures the rankers of each setting."""
    from uvr_core.evaluation.sweep import Request
    from uvr_core.stages.extract import Extract
    from uvr_core.stages.sweep import sweep

    asked = Request.model_validate_json(job.files.read_text("request.json") or "")
    with job.files.reading("extract") as extract, job.models.reading("classifier") as classifier:
        job.files.write_text("sweep.json", sweep(Extract(extract), classifier, asked).model_dump_json())
    return job


@task(**on_cpu("CONTROL", retries=0), enable_deck=True, deck_fields=())
def choose(planned: list[Job], swept: list[Job]) -> str:
    """Shows the frontier, writes the chosen setting, and removes the user data. That none qualifies is no failure."""
    from uvr_core.evaluation.sweep import Sweep
    from uvr_core.evaluation.sweep_config import write_setting
    from uvr_core.evaluation.sweep_report import print_sweep, sweep_page

    (job,) = planned
    job.files.clean_up()
    if not swept:
        failures = job.files.failures() or {"a stage": "its pod never started"}
        raise RunFailed("\n".join(f"{job.country} failed in {name}: {cause}" for name, cause in failures.items()))
    sweep = Sweep.model_validate_json(job.files.read_text("sweep.json") or "")
    page = sweep_page(sweep)
    job.files.write_text("sweep.html", page)
    Deck("Sweep", framed(page))
    print_sweep(sweep)
    print(f"Frontier: {job.folder}/sweep.html")
    if sweep.chosen and not job.dry_run:
        try:
            written = write_setting(job.data, job.config or None, job.country, sweep.chosen.setting)
        except UvrError as error:
            raise RunFailed(str(error)) from None
        print(f"Wrote it to {written}, for the next retrain.")
    return sweep.verdict

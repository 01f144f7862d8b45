"""One country's sweep: plan -> extract -> train_classifier -> sweep_rankers -> choose."""

from flytekit import workflow

from tasks import deployment, stages, sweep
from tasks.fleet import plan
from workflows.graph import for_each_job


@workflow
def sweep_country(
    country: str,
    data: str,
    as_of: str | None = None,
    config: str | None = None,
    trial_weights: list[float] | None = None,
    negatives: list[int] | None = None,
    max_reorder_loss: float = 0.15,
    dry_run: bool = False,
) -> str:
    """Chooses the balance of trials and reorders on the validation days, and writes it to the country's config."""
    jobs = plan(data=data, countries=[country], as_of=as_of, config=config, dry_run=dry_run, kickoff_time=None)
    asked = sweep.request(
        jobs=jobs, trial_weights=trial_weights, negatives=negatives, max_reorder_loss=max_reorder_loss
    )
    trained = for_each_job(stages.train_classifier, for_each_job(stages.extract, asked), deployment.GPU_CONCURRENCY)
    return sweep.choose(planned=jobs, swept=for_each_job(sweep.sweep_rankers, trained))

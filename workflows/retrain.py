"""One country's retrain."""

from flytekit import WorkflowFailurePolicy, workflow

from tasks.fleet import plan
from workflows.graph import retrain


@workflow(failure_policy=WorkflowFailurePolicy.FAIL_AFTER_EXECUTABLE_NODES_COMPLETE)
def retrain_country(
    country: str, data: str, as_of: str | None = None, config: str | None = None, dry_run: bool = False
) -> dict[str, str]:
    """Retrains, gates and promotes one country's rankers. A block is a normal outcome."""
    return retrain(plan(data=data, countries=[country], as_of=as_of, config=config, dry_run=dry_run, kickoff_time=None))

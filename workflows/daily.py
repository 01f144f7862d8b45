"""The fleet's retrain, and its daily launch plans."""

from datetime import datetime

from flytekit import WorkflowFailurePolicy, workflow

from tasks.fleet import plan
from workflows.graph import retrain
from workflows.schedules import daily_launch_plans


@workflow(failure_policy=WorkflowFailurePolicy.FAIL_AFTER_EXECUTABLE_NODES_COMPLETE)
def retrain_all(
    data: str,
    countries: list[str] | None = None,
    as_of: str | None = None,
    config: str | None = None,
    dry_run: bool = False,
    kickoff_time: datetime | None = None,
) -> dict[str, str]:
    """Retrains each country apart from the others, and fails at the end if any of them failed."""
    return retrain(
        plan(data=data, countries=countries, as_of=as_of, config=config, dry_run=dry_run, kickoff_time=kickoff_time)
    )


@workflow
def retrain_on_schedule(kickoff_time: datetime, data: str, countries: list[str], config: str) -> dict[str, str]:
    """Trains through each country's last whole day before the kickoff, and refuses stale data."""
    return retrain_all(data=data, countries=countries, config=config, kickoff_time=kickoff_time)


LAUNCH_PLANS = daily_launch_plans(retrain_on_schedule)

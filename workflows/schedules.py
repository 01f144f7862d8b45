"""A daily launch plan for each group of countries whose day ends at the same time."""

import math
from collections import defaultdict
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from flytekit import CronSchedule, Email, LaunchPlan, PagerDuty, Slack, WorkflowExecutionPhase
from flytekit.core.workflow import WorkflowBase
from flytekit.models.common import Notification
from flytekit.models.concurrency import ConcurrencyLimitBehavior, ConcurrencyPolicy

from tasks import deployment


def daily_launch_plans(workflow: WorkflowBase) -> list[LaunchPlan]:
    if not deployment.DATA:
        return []
    return [
        LaunchPlan.get_or_create(
            workflow,
            name=f"daily_{hour:02}00_utc",
            fixed_inputs={"data": deployment.DATA, "countries": countries, "config": deployment.CONFIG or ""},
            schedule=CronSchedule(schedule=f"0 {hour} * * *", kickoff_time_input_arg="kickoff_time"),
            notifications=_notifications(),
            concurrency=ConcurrencyPolicy(max_concurrency=1, behavior=ConcurrencyLimitBehavior.SKIP),
            auto_activate=True,
        )
        for hour, countries in by_start_hour(deployment.COUNTRIES, deployment.START_HOUR).items()
    ]


def by_start_hour(zones: dict[str, str], local_hour: int) -> dict[int, list[str]]:
    """Countries by the first UTC hour at which `local_hour` has come all year round. Flyte's cron knows only UTC."""
    groups, year = defaultdict(list), datetime.now().year
    for country, zone in zones.items():
        winter = min(
            datetime(year, month, 1, tzinfo=ZoneInfo(zone)).utcoffset() or timedelta() for month in range(1, 13)
        )
        groups[math.ceil(local_hour - winter / timedelta(hours=1)) % 24].append(country)
    return dict(sorted(groups.items()))


def _notifications() -> list[Notification]:
    phases = [WorkflowExecutionPhase.FAILED, WorkflowExecutionPhase.TIMED_OUT, WorkflowExecutionPhase.ABORTED]
    channels = {Email: deployment.NOTIFY_EMAIL, Slack: deployment.NOTIFY_SLACK, PagerDuty: deployment.NOTIFY_PAGERDUTY}
    return [channel(phases, addresses) for channel, addresses in channels.items() if addresses]

"""The order of the stages, for one country or thirty.

plan -> extract -> train_classifier -> score_slates -> train_rankers -> judge -> summarise
           +-> publish ---------------------------------------------------------^
"""

import warnings
from typing import Any

from flytekit import map_task

from tasks import deployment, fleet, stages

# A stage goes on while one country, or one shard, is left. Flyte reads a ratio of 0 as all of them.
ANY_COUNTRY = 1e-6

# `pyflyte run` declares each boolean flag twice, and click tells the user so.
warnings.filterwarnings("ignore", "The parameter --dry_run is used more than once")


def retrain(jobs: Any) -> Any:
    """Adds the stages to the workflow that calls it. Both `jobs` and the result are Flyte's promises."""
    extracted = for_each_job(stages.extract, jobs)
    published = for_each_job(stages.publish, extracted)
    trained = for_each_job(stages.train_classifier, extracted, deployment.GPU_CONCURRENCY, then=fleet.split)
    scored = for_each_job(stages.score_slates, trained, then=fleet.join)
    bundled = for_each_job(stages.train_rankers, scored)
    judged = for_each_job(stages.judge, bundled)
    return fleet.summarise(planned=jobs, published=published, judged=judged)


def for_each_job(
    stage: Any, jobs: Any, concurrency: int = deployment.CPU_CONCURRENCY, then: Any = fleet.survivors
) -> Any:
    """Runs a stage for each job, and passes on those that got through it."""
    mapped = map_task(stage, concurrency=concurrency, min_success_ratio=ANY_COUNTRY)
    # map_task labels every task as version 1, in which the backend looks for a Pod task's spec in another field.
    if stage.task_type == "sidecar":
        mapped._task_type_version = stage.task_type_version
    results = mapped(job=jobs).with_overrides(node_name=stage.task_function.__name__)
    return then(jobs=results)

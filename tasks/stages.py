"""A task for each stage of one country's retrain. Each imports its work as it runs, so that other pods start light."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from flytekit import current_context, task
from flytekit.exceptions.base import FlyteException

from tasks import deployment
from tasks.job import Job, stage
from tasks.pods import on_cpu, on_gpu, require_given_gpu
from tasks.workspace import Workspace
from uvr_core.errors import BundleError
from uvr_core.home import in_pod

if TYPE_CHECKING:
    from uvr_core.registry.models import Registry
    from uvr_core.stages.extract import Extract


@task(**on_cpu("EXTRACT"))
@stage
def extract(job: Job) -> Job:
    """Reads and checks the country's tables, and looks for models already trained on the same."""
    from uvr_core.config import load_config
    from uvr_core.registry.key import RunKey
    from uvr_core.registry.models import Registry
    from uvr_core.stages import extract, freshness

    registry = Registry()  # refuses an embedded MLflow in a pod now, and not after hours of training
    config = load_config(job.data, job.country, job.config or None)
    as_of = date.fromisoformat(job.as_of) if job.as_of else None
    if job.kickoff_time and not as_of:
        as_of = freshness.scheduled_as_of(datetime.fromisoformat(job.kickoff_time), config.clock)
    distrusted = _distrusted_days(registry, job.country) if config.warm_starts else []
    with job.files.writing("extract") as out:
        extracted = extract.extract(job.data, job.country, as_of, config, out, distrusted)
        if job.kickoff_time:
            freshness.require_fresh(extracted.logs, config.operations.min_volume_share)
        key = str(RunKey.of(extracted))
    cached = job.files.find_trained(key)
    return replace(job, key=key, cached=cached, shards=1 if cached else config.operations.slate_shards)


@task(**on_cpu("PUBLISH"))
@stage
def publish(job: Job) -> Job:
    """Refreshes the online store, whatever becomes of training."""
    from uvr_core.stages import publish
    from uvr_core.stages.extract import Extract

    if not job.dry_run:
        with job.files.reading("extract") as extract:
            publish.publish(Extract(extract))
    return job


@task(**on_gpu("CLASSIFIER"))
@stage
def train_classifier(job: Job) -> Job:
    """Trains the transformer, from a recent job's checkpoints where it can. A retry resumes from the last epoch."""
    from uvr_core.stages import classifier
    from uvr_core.stages.extract import Extract

    if not job.cached:
        require_given_gpu()
        with job.files.reading("extract") as folder, job.files.writing("classifier") as out:
            extract = Extract(folder)
            with _parent(job, extract) as parent:
                classifier.train(extract, out, _resume_into(out) if in_pod() else None, parent)
    return job


@task(**on_cpu("SLATES"))
@stage
def score_slates(job: Job) -> Job:
    """Makes the rankers' rows, with out-of-sample logits: all of them, or one shard's."""
    from uvr_core.stages import slates
    from uvr_core.stages.extract import Extract

    shard = job.shard or 0
    if not job.cached:
        with (
            job.files.reading("extract") as extract,
            job.files.reading("classifier") as classifier,
            job.files.writing(f"slates/{shard}") as out,
        ):
            slates.score_slates(Extract(extract), classifier, out, shard, job.shards)
    return job


@task(**on_cpu("RANKERS"))
@stage
def train_rankers(job: Job) -> Job:
    """Fits and bundles a ranker for each domain, and the model for collections where that is switched on."""
    from uvr_core.stages import rankers
    from uvr_core.stages.extract import Extract

    if not job.cached:
        with (
            job.files.reading("extract") as extract,
            job.files.reading("classifier") as classifier,
            job.files.reading("slates") as slates,
            job.files.writing("rankers") as out,
        ):
            rankers.train_rankers(Extract(extract), classifier, slates, out)
            is_whole = not Extract(extract).config.collections.enabled or _add_collections(job, extract, out)
        if is_whole:
            job.files.mark_trained(job.key)
    return job


@task(**on_cpu("JUDGE"))
@stage
def judge(job: Job) -> Job:
    """Registers the bundles, gates them against today's champions, and promotes those that pass. Never cached."""
    from uvr_core.stages import promote
    from uvr_core.stages.extract import Extract

    with (
        job.files.reading("extract") as extract,
        job.models.reading("classifier") as classifier,
        job.models.reading("rankers") as rankers,
    ):
        _require_whole(job, rankers)
        outcome, report = promote.judge_and_promote(
            Extract(extract), classifier, rankers, job.started_at, job.seconds, dry_run=job.dry_run
        )
    job.files.write_text("report.html", report)
    job.files.write_text("outcome.json", outcome.model_dump_json())
    return job


def _distrusted_days(registry: "Registry", country: str) -> list[date] | None:
    """An outage must not hold up the online store. It leaves every earlier day in doubt."""
    from uvr_core.registry.tracking import RegistryError

    try:
        return registry.rolled_back_days(country)
    except RegistryError as outage:
        logging.getLogger(__name__).warning("%s trains in full, since rollbacks are unknown: %s", country, outage)
        return None


def _parent(job: Job, extract: "Extract") -> AbstractContextManager[Path | None]:
    """The classifier of the recent job that has the most of this one's checkpoints."""
    from uvr_core.stages.lineage import LINEAGE, checkpoint_keys, shared_checkpoints

    if not extract.config.warm_starts:
        return nullcontext()
    if in_pod() and not deployment.WORK:
        logging.getLogger(__name__).warning("%s trains in full: without UVR_WORK, no run sees another's", job.country)
        return nullcontext()
    keys = checkpoint_keys(extract)
    lineages = {folder: Workspace(folder).read_text(f"classifier/{LINEAGE}") for folder in job.files.recent()}
    shared = {folder: shared_checkpoints(keys, lineage) for folder, lineage in lineages.items() if lineage}
    if any(shared.values()):
        return Workspace(max(shared, key=shared.__getitem__)).reading("classifier")
    if shared and extract.schedule.full_training < extract.windows.end:
        logging.getLogger(__name__).warning(
            "%s trains in full: no recent classifier has the same past orders, stores, settings and code",
            job.country,
        )
    return nullcontext()


def _require_whole(job: Job, rankers: Path) -> None:
    """Takes damaged models out of the cache, where every rerun would find them."""
    from uvr_core.registry.bundle import Bundle
    from uvr_core.stages.rankers import bundle_folder
    from uvr_core.terms import SCOPES

    try:
        for scope in SCOPES:
            if (folder := bundle_folder(rankers, scope)).exists():
                Bundle.open(folder)
    except BundleError as damage:
        job.models.unmark_trained(job.key)
        raise BundleError(f"{damage}. Run it again, which trains anew.") from None


def _add_collections(job: Job, extract: Path, rankers: Path) -> bool:
    """A stage within the rankers' pod, so that it costs nothing while off. Its failure does not hold them back."""
    from uvr_core.stages import collections
    from uvr_core.stages.extract import Extract

    @stage
    def train_collections(job: Job) -> Job:
        collections.train_collections(Extract(extract), rankers)
        return job

    return not train_collections(job).failed


def _resume_into(out: Path) -> Callable[[Path], None] | None:
    """Fetches the last attempt's state, and returns the function that saves this attempt's."""
    try:
        checkpoint = current_context().checkpoint
    except NotImplementedError:  # the backend gave no place for one
        return None
    with suppress(FlyteException):  # the last attempt ended before its first epoch did
        checkpoint.restore(out)
    for state in out.iterdir():  # the next attempt sees only this one's, which may end just as early
        checkpoint.save(state)
    return checkpoint.save

"""A job: one country's retrain, as it passes from task to task."""

import errno
import functools
import logging
import os
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from flytekit.exceptions.user import FlyteRecoverableException

from tasks.pods import RETRIES
from tasks.workspace import Workspace
from uvr_core.data.files import without_credentials
from uvr_core.errors import BundleError, ConfigError, DataError, UvrError
from uvr_core.home import in_pod

# Polars, Arrow, CatBoost and SQLite each wrap the system's error in their own, so only its words are left.
_NO_ROOM = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "database or disk is full")


@dataclass
class Job:
    """Flyte's record of a job. Its files lie in the blob store. Text that was not given is empty."""

    country: str
    data: str
    config: str
    as_of: str  # an ISO date
    kickoff_time: str  # an ISO time, in a scheduled run
    dry_run: bool
    started_at: float  # Unix seconds
    folder: str  # its Workspace
    key: str = ""  # of the data, config and code, once they are read
    cached: str = ""  # the folder of an earlier job with this key, whose models stand in for training
    shards: int = 1  # of its slate scoring
    shard: int | None = None  # the one that this copy scores, while the job is split
    failed: bool = False
    seconds: dict[str, float] = field(default_factory=dict)  # by stage

    @property
    def files(self) -> Workspace:
        return Workspace(self.folder)

    @property
    def models(self) -> Workspace:
        return Workspace(self.cached or self.folder)


def stage(work: Callable[[Job], Job]) -> Callable[[Job], Job]:
    """Times a stage and records why it failed, since a map task forgets its items' exceptions.

    The first note is written before the work begins, so that a killed pod leaves one too.
    """

    @functools.wraps(work)
    def run(job: Job) -> Job:
        name = work.__name__ if job.shard is None else f"{work.__name__}-{job.shard}"
        began = time.monotonic()
        try:
            job.files.note_failure(name, "killed, out of memory or timed out: see its pod in Flyte")
            job = work(job)
        except Exception as error:
            cause = _cause(error, job)
            try:
                job.files.note_failure(name, cause)
            except OSError:
                logging.getLogger(__name__).error("%s failed in %s: %s", job.country, name, cause)
            # The last attempt returns, for a stage in which every item raises would end the run without its summary.
            if in_pod() and _may_pass(error) and job.files.count(f"errors-{name}") <= RETRIES:
                raise FlyteRecoverableException(f"{job.country}: {cause}") from None
            return replace(job, failed=True)
        job.files.clear_failure(name)
        return replace(job, seconds=job.seconds | {work.__name__: time.monotonic() - began})

    return run


def _cause(error: Exception, job: Job) -> str:
    """The error without credentials. One that is not the user's to fix has its traceback logged as well."""
    if words := next((words for words in _NO_ROOM if words in str(error)), None):
        return f"out of disk space ({words}). Make room for UVR's files and the temp folder, and run it again."
    known = isinstance(error, UvrError)

    def clean(text: str) -> str:
        return without_credentials(without_credentials(text, job.data), job.config)

    if not known:
        logging.getLogger(__name__).error("%s: %s", job.country, clean(traceback.format_exc()))
    return clean(str(error) if known else f"{type(error).__name__}: {error}")


def _may_pass(error: Exception) -> bool:
    """Bad data, settings and bundles stay bad. Anything else may be a server's or a node's bad moment."""
    return not isinstance(error, BundleError | ConfigError | DataError)

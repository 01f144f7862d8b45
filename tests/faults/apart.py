"""Faults within a stage, and processes that a test can afford to have killed."""

import multiprocessing
import os
import resource
import signal
from contextlib import contextmanager
from importlib import import_module
from unittest.mock import patch

# By stage, its module in uvr_core.stages and the function that does its work.
WORK = {
    "extract": ("extract", "extract"),
    "publish": ("publish", "publish"),
    "train_classifier": ("classifier", "train"),
    "score_slates": ("slates", "score_slates"),
    "train_rankers": ("rankers", "train_rankers"),
    "judge": ("promote", "evaluate"),  # by then its version is registered
}

# Imports take longer than a retrain, so they are done once. pytest itself cannot be forked: polars has threads there.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        "tasks.stages",
        "mlflow.store.tracking.sqlalchemy_store",
        "mlflow.store.model_registry.sqlalchemy_store",
        *(f"uvr_core.stages.{module}" for module, _ in WORK.values()),
    ]
)


@contextmanager
def on_entering(stage, act):
    """Calls `act` as the stage begins its work."""
    module, name = import_module(f"uvr_core.stages.{WORK[stage][0]}"), WORK[stage][1]
    work = getattr(module, name)

    def entered(*arguments, **options):
        act()
        return work(*arguments, **options)

    with patch.object(module, name, entered):
        yield


def limit_files(size):
    """From now on the kernel cuts off this process's writes at `size` bytes into any file."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


@contextmanager
def file_limit_restored():
    before, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield
    finally:
        limit_files(before)


@contextmanager
def disk_filling_in(stage, room):
    with file_limit_restored(), on_entering(stage, lambda: limit_files(room)):
        yield


def die_in_mid_write(room):
    """Python ignores the signal that comes with a write past the limit. Left alone, it kills as SIGKILL does."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    limit_files(room)


@contextmanager
def forked(function, *arguments):
    """Calls `function` in a new process with this one's environment. It is killed as the block ends."""
    process = PROCESSES.Process(target=_call, args=(dict(os.environ), function, arguments))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def _call(environment, function, arguments):
    os.environ.clear()
    os.environ.update(environment)
    function(*arguments)

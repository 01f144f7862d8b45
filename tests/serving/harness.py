"""Real parts for the serving tests and benchmark: a trained model, Redis, MLflow's registry and `uvr serve`."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import redis

from tests.processes import free_port, running, wait_until
from uvr_core.config import resolve_config
from uvr_core.registry.bundle import Bundle
from uvr_core.registry.models import BUNDLE_PATH, CHAMPION, Registry, model_name
from uvr_core.registry.tracking import TAKEN, unless
from uvr_core.stages import classifier, rankers, slates
from uvr_core.stages.extract import extract

SMALL_MODEL = {
    "walk_forward_slices": 1,
    "windows": {"train_days": 7, "max_train_days": 7, "max_holdout_days": 2},
    "classifier": {"epochs": 1, "width": 16, "store_size": 16, "feed_forward": 16},
    "ranker": {"trees": 60, "depth": 4},
}


def extracted(data, folder, as_of=None, settings=SMALL_MODEL):
    return extract(str(data), "FIN", as_of, resolve_config(settings, "FIN"), folder)


def trained(source, folder):
    """A bundle for each domain of an extract."""
    stages = [folder / name for name in ("classifier", "slates", "rankers")]
    for stage in stages:
        stage.mkdir(parents=True)
    classifier.train(source, stages[0])
    slates.score_slates(source, *stages[:2])
    rankers.train_rankers(source, *stages)
    return {domain: Bundle.open(rankers.bundle_folder(stages[2], domain)) for domain in source.windows.domains}


def altered(bundle, folder, **changes):
    """The same models under another manifest."""
    manifest = bundle.manifest.model_copy(update=changes)
    return Bundle.write(folder, manifest, bundle.classifier, lambda path: shutil.copyfile(bundle.ranker, path))


def promote(bundle, folder):
    """Registers a copy of the bundle, kept in `folder`, as the champion. Returns its version."""
    shutil.copytree(bundle.folder, folder / BUNDLE_PATH)
    name = model_name(bundle.manifest.country, bundle.manifest.domain)
    with Registry().tracking.reach() as client:
        unless(TAKEN, lambda: client.create_registered_model(name))
        version = client.create_model_version(name, folder.as_uri()).version
        client.set_registered_model_alias(name, CHAMPION, version)
    return int(version)


def iso(instant):
    return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(instant))).isoformat()


@dataclass
class Server:
    process: subprocess.Popen
    url: str
    curl: str | None = None


@contextmanager
def redis_server(program, folder, port=None):
    """With the persistence that docs/serving.md asks for."""
    port = port or free_port()
    settings = {"bind": "127.0.0.1", "port": port, "dir": folder, "save": "", "appendonly": "yes"}
    command = [program, *(part for name, value in settings.items() for part in (f"--{name}", str(value)))]
    with running(command, stdout=subprocess.DEVNULL) as process, redis.Redis("127.0.0.1", port, retry=None) as client:
        wait_until(lambda: client.info()["process_id"] == process.pid and client.ping(), redis.ConnectionError)
        yield Server(process, f"redis://127.0.0.1:{port}/0")


@contextmanager
def uvr_serve(*options, **environment):
    """Yields once the server has printed its greeting, which needs a champion and a snapshot."""
    command = [sys.executable, "-c", "from uvr_cli.main import main; main()", "serve", "--port", "0", *options]
    with running(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        url = process.stdout.readline().split()[2].rstrip(",")
        assert process.stdout.readline() == "Try:\n"
        yield Server(process, url, process.stdout.readline().strip())

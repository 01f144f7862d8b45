"""Registers a bundle as an MLflow model, once, and prunes the old ones."""

import shutil
import tempfile
import uuid
from pathlib import Path

import mlflow.pyfunc

import uvr_core.serving
from uvr_core.registry.audit import forget_promotions
from uvr_core.registry.bundle import Bundle
from uvr_core.registry.key import learner_releases
from uvr_core.registry.lock import country_lock
from uvr_core.registry.models import NOT_JUDGED, Registry, Version, model_name
from uvr_core.registry.runs import Run
from uvr_core.registry.settings import OperationsSettings
from uvr_core.registry.tracking import TAKEN, Tracking, unless
from uvr_core.terms import Scope

_MODEL_CODE = Path(uvr_core.serving.__file__).with_name("pyfunc.py")
PRUNED_AT_ONCE = 20  # so that a lowered limit cannot outlast the lock


def register(registry: Registry, run: Run, bundle: Bundle) -> Version:
    """The version with the run's key. Its files are whole before it exists, so a kill leaves no broken version."""
    country, domain, tracking = bundle.manifest.country, bundle.manifest.domain, registry.tracking
    name = model_name(country, domain)

    def existing() -> Version | None:
        return next((known for known in registry.versions(country, domain).values() if known.key == run.key), None)

    if version := existing():
        return version
    source = _upload(run, bundle)
    with country_lock(tracking, country) as require_held, tracking.reach() as client:
        if not (version := existing()):
            unless(TAKEN, lambda: client.create_registered_model(name, {"country": country, "domain": domain}))
            require_held()
            tags = {"as_of": str(run.as_of), "key": run.key, "gate": NOT_JUDGED}
            return Version.of(client.create_model_version(name, source, run.id, tags))
    _delete_files(tracking, source)  # a twin of this run got there first
    return version


def prune(registry: Registry, country: str, domain: Scope, settings: OperationsSettings) -> None:
    """Keeps the newest versions, the rollback targets, and any that has an alias or that no run of UVR made."""
    name, tracking = model_name(country, domain), registry.tracking
    if len(registry.versions(country, domain)) <= settings.keep_versions:
        return
    with country_lock(tracking, country) as require_held, tracking.reach() as client:
        versions = registry.versions(country, domain)
        kept = {
            *list(versions)[-settings.keep_versions :],
            # Warm starts must go on knowing of the last rollback.
            *[number for number, version in versions.items() if version.rolled_back][-1:],
            *map(int, client.get_registered_model(name).aliases.values()),
        }
        target = registry.version(country, domain, "champion")
        for _ in range(settings.keep_rollbacks):
            if target in versions and (target := versions[target].replaced):
                kept.add(target)
        old = [version for version in versions.values() if version.key and version.number not in kept][:PRUNED_AT_ONCE]
        for version in old:
            require_held()
            client.delete_model_version(name, str(version.number))
    for version in old:
        _delete_files(tracking, version.source)
    forget_promotions(tracking, name, {version.number for version in old})


def _upload(run: Run, bundle: Bundle) -> str:
    """Each attempt has its own folder, so that twin runs never mix their files."""
    path = f"model-{bundle.manifest.domain}-{uuid.uuid4().hex[:8]}"
    with tempfile.TemporaryDirectory(prefix="uvr-model-") as scratch:
        mlflow.pyfunc.save_model(
            Path(scratch, "model"),
            python_model=str(_MODEL_CODE),
            artifacts={"bundle": str(shutil.copytree(bundle.folder, Path(scratch, "bundle")))},
            # The model loads where UVR is installed. Naming it here would have pip fetch whatever has that name.
            pip_requirements=learner_releases(),
        )
        with run.tracking.reach() as client:
            client.log_artifacts(run.id, str(Path(scratch, "model")), path)
    return f"{run.artifact_uri}/{path}"


def _delete_files(tracking: Tracking, source: str) -> None:
    folder, _, path = source.rpartition("/")
    with tracking.reach():
        tracking.artifacts(folder).delete_artifacts(path)

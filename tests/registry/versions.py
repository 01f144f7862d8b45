"""Registered versions whose bundles are whole but hold no model: the registry never looks inside."""

import tempfile
from datetime import date
from pathlib import Path

from uvr_core.registry.bundle import Bundle, BundleManifest
from uvr_core.registry.champion import Champion
from uvr_core.registry.runs import EXPERIMENT, Run
from uvr_core.registry.versions import register


def add_version(registry, day, key=None, gate="passed", country="FIN", domain="retail"):
    as_of, tracking = date(2026, 5, day), registry.tracking
    with tracking.reach() as client:
        info = client.create_run(tracking.experiment(EXPERIMENT)).info
    manifest = BundleManifest(
        country=country,
        domain=domain,
        as_of=as_of,
        trained_through=as_of,
        timezone="UTC",
        history_lag="live",
        features=[],
        trial_weight=1,
        cold_start_weight=1,
        config={},
    )
    with tempfile.TemporaryDirectory() as scratch:
        (classifier := Path(scratch, "classifier")).mkdir()
        (classifier / "weights").write_text("weights")
        bundle = Bundle.write(Path(scratch, "out"), manifest, classifier, lambda path: Path(path).write_text("trees"))
        version = register(
            registry, Run(tracking, info.run_id, key or f"day-{day}", as_of, info.artifact_uri, False), bundle
        )
    if gate:
        Champion(registry, country, domain).tag(version.number, gate=gate)
    return version


def add_champion(registry, day, **options):
    version = add_version(registry, day, **options)
    champion = Champion(registry, "FIN", options.get("domain", "retail"))
    assert champion.offer(version, champion.standing().champion, started_at=day) is None
    return version


def files_of(version):
    return Path(version.source.removeprefix("file://"))


def damage(version):
    (files_of(version) / "artifacts/bundle/ranker.cbm").write_text("truncated")

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.registry.versions import add_champion, add_version, damage, files_of
from uvr_core.errors import BundleError, ConfigError, UvrError
from uvr_core.registry.audit import trail
from uvr_core.registry.champion import Champion
from uvr_core.registry.models import Registry
from uvr_core.registry.runs import EXPERIMENT, blocks_in_a_row
from uvr_core.registry.settings import OperationsSettings
from uvr_core.registry.tracking import RegistryError
from uvr_core.registry.versions import prune


def test_champion_and_latest_are_none_until_there_is_one(registry, tmp_path):
    assert (registry.version("FIN", "retail", "champion"), registry.countries()) == (None, [])
    add_version(registry, 1)
    assert registry.version("FIN", "retail", "champion") is None
    add_champion(registry, 2)
    add_version(registry, 3)
    assert [registry.version("FIN", "retail", which) for which in ("champion", "latest")] == [2, 3]
    assert (registry.version("FIN", "restaurant", "latest"), registry.countries()) == (None, ["FIN"])
    assert registry.download("FIN", "retail", 2, tmp_path / "bundle").manifest.as_of.day == 2


def test_reading_leaves_no_store_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("UVR_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    assert (Registry().countries(), Registry().version("FIN", "retail", "champion")) == ([], None)
    assert not (tmp_path / "home").exists()


def test_a_damaged_database_is_not_an_empty_one(registry, tmp_path):
    (tmp_path / "home/mlflow.db").write_bytes(b"not a database" * 100)
    with pytest.raises(RegistryError):
        registry.version("FIN", "retail", "champion")


def test_a_damaged_or_missing_bundle_is_named(registry, tmp_path):
    damage(add_version(registry, 1))
    shutil.rmtree(files_of(add_version(registry, 2)))
    with pytest.raises(BundleError, match=r"uvr-FIN-retail version 1: the bundle is damaged: ranker\.cbm"):
        registry.download("FIN", "retail", 1, tmp_path / "bundle")
    with pytest.raises(BundleError, match="version 2: its files are missing"):
        registry.download("FIN", "retail", 2, tmp_path / "bundle")
    with pytest.raises(UvrError, match="has no version 3"):
        registry.download("FIN", "retail", 3, tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize("uri", ["", "sqlite:///elsewhere.db"])
@pytest.mark.parametrize("sign", ["FLYTE_INTERNAL_EXECUTION_ID", "UVR_IN_POD"])
def test_a_pod_refuses_an_embedded_store(sign, uri, monkeypatch):
    monkeypatch.setenv(sign, "1")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with pytest.raises(ConfigError, match=r"vanish with this pod\. Set MLFLOW_TRACKING_URI"):
        Registry()


def test_twin_runs_register_one_version_and_keep_one_copy(registry, tmp_path):
    registry.tracking.experiment(EXPERIMENT)
    with ThreadPoolExecutor(3) as pool:
        versions = list(pool.map(lambda _: add_version(Registry(), 1, gate=None), range(3)))
    assert [version.number for version in versions] == [1, 1, 1]
    assert list(tmp_path.rglob("MLmodel")) == [files_of(versions[0]) / "MLmodel"]


def test_pruning_keeps_the_newest_the_rollback_targets_and_other_aliases(registry):
    champions = [add_champion(registry, day) for day in (1, 2, 3, 4, 5)]
    blocked = [add_version(registry, day, gate="blocked") for day in (6, 7, 8)]
    with registry.tracking.reach() as client:
        client.set_registered_model_alias("uvr-FIN-retail", "baseline", "1")
    prune(registry, "FIN", "retail", OperationsSettings(keep_versions=2, keep_rollbacks=2))

    kept = [1, 3, 4, 5, 7, 8]
    assert list(registry.versions("FIN", "retail")) == kept
    assert [version.number for version in champions + blocked if files_of(version).exists()] == kept
    assert [entry.after for entry in trail(registry.tracking, "uvr-FIN-retail")] == [1, 3, 4, 5]
    assert [Champion(registry, "FIN", "retail").roll_back(None, "").after for _ in range(2)] == [4, 3]

    prune(registry, "FIN", "retail", OperationsSettings(keep_versions=2, keep_rollbacks=2))
    assert [day.day for day in registry.rolled_back_days("FIN")] == [5]  # which warm starts must not continue


@pytest.mark.parametrize(
    ("runs", "blocks"),
    [
        ([(1, "blocked"), (2, "promoted"), (3, "blocked"), (4, "blocked")], 2),
        ([(1, "blocked"), (1, "blocked"), (1, "blocked")], 1),
        ([(1, "blocked"), (2, "blocked"), (2, "promoted")], 0),
        ([(1, "blocked"), (2, "dry run"), (3, "blocked"), (4, "dry run")], 2),
        ([(2, "blocked"), (3, "blocked"), (1, "held")], 2),
    ],
)
def test_blocks_count_by_day(registry, runs, blocks):
    with registry.tracking.reach() as client:
        for order, (day, outcome) in enumerate(runs):
            tags = {"country": "FIN", "as_of": f"2026-05-0{day}", "outcome.retail": outcome}
            run = client.create_run(registry.tracking.experiment(EXPERIMENT), tags=tags)
            client.set_terminated(run.info.run_id, end_time=order + 1)
    assert blocks_in_a_row(registry.tracking, "FIN", "retail") == blocks

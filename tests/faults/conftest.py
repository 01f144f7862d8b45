import shutil
from datetime import date
from pathlib import Path

import polars as pl
import pytest
import yaml

from tests.faults.site import OLD, Site, run_stage
from tests.pipeline.country import extracted
from tests.serving.harness import altered, promote
from tests.workflows.conftest import QUICK
from uvr_core.registry.bundle import Bundle
from uvr_core.stages.publish import publish
from uvr_core.stages.rankers import bundle_folder

SETTINGS = QUICK | {
    "domains": ["restaurant"],
    "classifier": {"epochs": 1, "layers": 1, "width": 16, "store_size": 16, "feed_forward": 16},
    "ranker": QUICK["ranker"] | {"trees": 5, "refit": False, "trial_weight": 5},
    "windows": {"max_holdout_days": 4, "train_days": 6, "max_train_days": 6},
}


@pytest.fixture(scope="session")
def original_site(tiny, empty_mlflow, tmp_path_factory):
    """The new day's models are in the cache, so that a retrain costs little. The champion is their copy."""
    folder = tmp_path_factory.mktemp("site")
    site = Site(shutil.copytree(tiny, folder / "data"), folder / "home")
    (site.data / "uvr.yaml").write_text(yaml.safe_dump(SETTINGS))
    # Rows that are set aside and reported, with their addresses still in them.
    swapped = site.orders().head(5).with_columns(pl.col("order_id") + "-swapped", lat="lon", lon="lat")
    pl.concat([site.orders(), swapped]).write_parquet(site.data / "FIN/orders.parquet")
    site.home.mkdir()
    shutil.copy(empty_mlflow, site.home)
    with pytest.MonkeyPatch.context() as patch:
        _move_to(site, patch)
        job = site.job()
        for name in ("extract", "train_classifier", "score_slates", "train_rankers"):
            job = run_stage(name, job)
        assert not job.files.failures()
        job.files.clean_up()
        bundle = Bundle.open(bundle_folder(Path(job.folder, "rankers"), "restaurant"))
        promote(altered(bundle, folder / "old", as_of=date(2026, 5, OLD)), folder / "champion")
        publish(extracted(site.data, folder / "extract", as_of=date(2026, 5, OLD)))
    return site


@pytest.fixture
def site(original_site, tmp_path, monkeypatch):
    """A copy that a test may spoil."""
    site = Site(*(shutil.copytree(folder, tmp_path / folder.name) for folder in vars(original_site).values()))
    _move_to(site, monkeypatch)
    return site


def _move_to(site, patch):
    patch.setenv("UVR_HOME", str(site.home))
    for name in ("MLFLOW_TRACKING_URI", "UVR_ONLINE_STORE"):
        patch.delenv(name, raising=False)

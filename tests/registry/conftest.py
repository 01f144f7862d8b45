import shutil

import pytest

from uvr_core.registry.models import Registry


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Made once, since MLflow takes seconds over it."""
    home = tmp_path_factory.mktemp("empty")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UVR_HOME", str(home))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        with Registry().tracking.reach():
            return home / "mlflow.db"


@pytest.fixture
def registry(empty_store, tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    shutil.copy(empty_store, tmp_path / "home")
    monkeypatch.setenv("UVR_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return Registry()

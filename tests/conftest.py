import shutil

import pytest


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A DATA folder with a tiny simulated FIN. Copy it before changing it."""
    from uvr_core.simulator.simulate import simulate  # not at the top: the classifier's tests need only torch

    folder = tmp_path_factory.mktemp("tiny")
    simulate(str(folder), "FIN", "tiny")
    return folder


@pytest.fixture(scope="session")
def empty_mlflow(tmp_path_factory):
    """Made once, since MLflow takes seconds over its tables."""
    from uvr_core.registry.models import Registry

    home = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UVR_HOME", str(home))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        with Registry().tracking.reach():
            return home / "mlflow.db"


@pytest.fixture
def registry(empty_mlflow, tmp_path, monkeypatch):
    """An empty embedded MLflow, with `tmp_path/home` as UVR_HOME."""
    from uvr_core.registry.models import Registry

    (tmp_path / "home").mkdir(exist_ok=True)
    shutil.copy(empty_mlflow, tmp_path / "home")
    monkeypatch.setenv("UVR_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return Registry()

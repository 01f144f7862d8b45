import shutil

import pytest
import yaml

from uvr_core.simulator.simulate import simulate

# Seconds to train, and good enough to pass the gate on the tiny country.
QUICK = {
    "walk_forward_slices": 1,
    "classifier": {"epochs": 2, "layers": 1},
    "ranker": {"trees": 30, "depth": 4, "learning_rate": 0.3, "negatives": 10},
    "windows": {"max_holdout_days": 4, "train_days": 10, "max_train_days": 10},
    "gate": {"min_trial_sessions": 20, "max_champion_loss": 0.2, "max_anchor_loss": 0.3},
}


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    simulate(str(folder), "FIN", "tiny")
    (folder / "uvr.yaml").write_text(yaml.safe_dump(QUICK))
    return folder


@pytest.fixture
def data(simulated, tmp_path, monkeypatch):
    """A copy that a test may spoil."""
    monkeypatch.delenv("UVR_ONLINE_STORE", raising=False)
    return shutil.copytree(simulated, tmp_path / "data")

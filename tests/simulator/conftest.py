import pytest

from tests.simulator.simulated import Simulated
from uvr_core.simulator.simulate import simulate


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    data = tmp_path_factory.mktemp("simulated")
    simulate(str(data), "FIN", "tiny")
    return Simulated(data)

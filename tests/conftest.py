import pytest


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A DATA folder with a tiny simulated FIN. Copy it before changing it."""
    from uvr_core.simulator.simulate import simulate  # not at the top: the classifier's tests need only torch

    folder = tmp_path_factory.mktemp("tiny")
    simulate(str(folder), "FIN", "tiny")
    return folder

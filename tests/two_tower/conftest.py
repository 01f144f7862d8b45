from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from tests.two_tower.town import extracted, write_town
from uvr_core.registry.bundle import Bundle
from uvr_core.stages.collections import train_collections
from uvr_core.stages.extract import Extract
from uvr_core.stages.rankers import bundle_folder
from uvr_core.two_tower import encoder

load_once = cache(encoder._load)


@pytest.fixture(scope="module", autouse=True)
def _own_home(tmp_path_factory):
    pytest.importorskip("sentence_transformers", reason="the `collections` extra is not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UVR_HOME", str(tmp_path_factory.getbasetemp() / "towers-home"))
        patch.delenv("UVR_ONLINE_STORE", raising=False)
        patch.setattr(encoder, "_load", load_once)
        yield


@dataclass
class Trained:
    extract: Extract
    rankers: Path

    @property
    def bundle(self):
        return Bundle.open(bundle_folder(self.rankers, "collections"))


def train(data, folder, **settings):
    source = extracted(data, folder / "extract", **settings)
    train_collections(source, folder / "rankers")
    return Trained(source, folder / "rankers")


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return write_town(tmp_path_factory.mktemp("town"))


@pytest.fixture(scope="module")
def trained(town, tmp_path_factory):
    """A model that never met a session of "Ice cream", nor of a fifth of the users."""
    return train(town, tmp_path_factory.mktemp("trained"), held_out_tags=["Ice cream"], held_out_users=0.2)

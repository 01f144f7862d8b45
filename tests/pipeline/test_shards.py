"""Slate scoring gives the same rows and the same model, however it is split."""

from itertools import product
from typing import get_args

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from tests.pipeline.country import trained
from uvr_core.ranker.fitting import feature_values
from uvr_core.ranker.model import Ranker
from uvr_core.registry.bundle import Bundle
from uvr_core.stages.rankers import bundle_folder, read_summary, train_rankers
from uvr_core.stages.slates import Rows, read_rows, score_slates
from uvr_core.terms import DOMAINS


@pytest.fixture(scope="module")
def whole(tiny, tmp_path_factory):
    return trained(tiny, tmp_path_factory.mktemp("whole"))


@pytest.mark.parametrize("shards", [3, 13])  # the second leaves a shard without a day
def test_shards_change_nothing(whole, shards, tmp_path):
    slates, rankers = tmp_path / "slates", tmp_path / "rankers"
    for shard in range(shards):
        (slates / str(shard)).mkdir(parents=True)
        score_slates(whole.extract, whole.classifier, slates / str(shard), shard, shards)
    assert len({path.parent for path in slates.rglob("*.parquet")}) == min(shards, 12)
    for domain, kind in product(DOMAINS, get_args(Rows)):
        assert_frame_equal(read_rows(slates, domain, kind), read_rows(whole.slates, domain, kind), check_exact=True)

    rankers.mkdir()
    train_rankers(whole.extract, whole.classifier, slates, rankers)
    for domain in DOMAINS:
        features = feature_values(read_rows(slates, domain, "validation"))
        models = (Ranker.load(Bundle.open(bundle_folder(own, domain)).ranker) for own in (rankers, whole.rankers))
        np.testing.assert_array_equal(*(model.predict(features) for model in models))
        assert read_summary(rankers, domain) == read_summary(whole.rankers, domain)

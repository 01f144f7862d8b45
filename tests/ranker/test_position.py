import numpy as np
import polars as pl
import pytest

from uvr_core.ranker.base import fit_base
from uvr_core.ranker.position import chance_seen

SESSIONS, SLATE = 3000, 12


def test_a_ranker_that_is_told_of_position_stops_imitating_the_old_one():
    """The old ranker sorts by a feature that users do not care for, and they see ever fewer stores further down."""
    rng = np.random.default_rng(0)
    liked, promoted = rng.normal(size=(2, SESSIONS, SLATE)).astype(np.float32)
    rank = (-promoted).argsort().argsort() + 1
    seen = rng.random(rank.shape) < 0.9 * rank**-0.7
    value = np.where(seen, liked + rng.gumbel(size=rank.shape), -np.inf)
    purchased = seen & (value == value.max(axis=1, keepdims=True))
    slates = pl.DataFrame({"production_rank": rank.ravel(), "impressed": seen.ravel(), "purchased": purchased.ravel()})
    features, offsets = np.column_stack([liked.ravel(), promoted.ravel()]), np.arange(SESSIONS + 1) * SLATE

    def effects(baseline):
        base = fit_base(features, offsets, purchased.ravel() * 1.0, baseline, width=8, seed=0)
        return np.linalg.lstsq(features, base.predict(features))[0]

    imitating, corrected = effects(np.zeros(len(slates))), effects(np.log(chance_seen(slates)))
    assert imitating[1] > 0.4
    assert abs(corrected[1]) < imitating[1] / 3
    assert corrected[0] == pytest.approx(imitating[0], rel=0.15)


def test_slates_without_ranks_are_corrected_all_alike():
    slates = pl.DataFrame({"impressed": [True, True, False], "purchased": [True, False, False]})
    chances = chance_seen(slates.with_columns(production_rank=pl.lit(None, pl.Float32)))
    assert 0 < chances[0] == chances[1] == chances[2] < 1

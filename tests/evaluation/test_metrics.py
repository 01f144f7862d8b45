import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata

from uvr_core.evaluation.metrics import changes, estimates, reciprocal_ranks
from uvr_core.terms import CS, NEW, REC


def test_ties_take_the_mean_rank_and_a_missing_score_the_last():
    scores = np.array([5, 3, 3, 3, np.nan, 1, 2, 1])
    session = np.array([0, 0, 0, 0, 1, 1, 2, 2])
    purchased = np.array([0, 0, 1, 0, 1, 0, 0, 0], dtype=bool)
    np.testing.assert_allclose(reciprocal_ranks(scores, session, purchased, 3), [1 / 3, 1 / 2, np.nan])


def test_stores_that_do_not_compete_cannot_lower_a_rank():
    ranks = reciprocal_ranks(np.array([9.0, 8, 7]), np.zeros(3, int), np.arange(3) == 2, 1, np.arange(3) > 0)
    assert ranks.tolist() == [1 / 2]


def test_ranks_agree_with_scipy():
    scores = np.random.default_rng(0).integers(0, 5, (200, 9)).astype(float)
    found = reciprocal_ranks(scores.ravel(), np.repeat(np.arange(200), 9), np.arange(1800) % 9 == 0, 200)
    np.testing.assert_allclose(found, 1 / rankdata(-scores, axis=1)[:, 0])


def frame(user, kind, **scorers):
    untried = {f"{name}_untried": values for name, values in scorers.items()}
    return pl.DataFrame({"user": user, "type": kind, **scorers, **untried})


def test_the_interval_is_two_standard_errors():
    found = estimates(frame([0, 1, 2, 3, 4], [NEW] * 4 + [REC], ranker=[0.5, 0.25, 0.25, 0.5, 1]), "ranker")
    assert set(found) == {"new", "rec", "all", "untried"}
    assert (found["new"].mrr, found["new"].sessions, found["all"].mrr) == (0.375, 4, 0.5)
    assert found["new"].high - 0.375 == pytest.approx(2 * np.std([0.5, 0.25, 0.25, 0.5], ddof=1) / 2)


def test_repeating_each_users_session_does_not_narrow_the_interval():
    once = frame(range(50), [CS] * 50, ranker=np.random.default_rng(0).random(50))
    repeated = estimates(pl.concat([once] * 10), "ranker")["all"]
    assert repeated.low == pytest.approx(estimates(once, "ranker")["all"].low)


def test_a_change_is_paired_and_skips_sessions_that_the_champion_did_not_rank():
    old = np.random.default_rng(0).uniform(0.1, 1, 100)
    ranks = frame(range(101), [NEW] * 101, ranker=[*old * 0.9, 1.0], champion=[*old, None])
    change = changes(ranks, "ranker", "champion")["all"]
    assert (change.relative, change.low, change.high) == pytest.approx((-0.1, -0.1, -0.1))
    assert change.sessions == 100

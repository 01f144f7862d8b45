import numpy as np
import polars as pl
import pytest

from uvr_core.ranker.fitting import RankerData, feature_importance, feature_values, fit_ranker, validation_curve
from uvr_core.ranker.labels import graded_labels, session_weights
from uvr_core.ranker.model import Ranker
from uvr_core.ranker.settings import RankerSettings
from uvr_core.terms import CS, NEW, REC

SLATE = 10


def choices(sessions, utility, seed=0):
    """Sessions whose purchase is a logit choice by `utility` of the columns near, habit and noise."""
    rng = np.random.default_rng(seed)
    rows = pl.DataFrame(
        {
            "near": rng.normal(size=sessions * SLATE).astype(np.float32),
            "habit": (np.arange(sessions * SLATE) % SLATE == 0).astype(np.float32),
            "noise": np.where(rng.random(sessions * SLATE) < 0.2, np.nan, rng.random(sessions * SLATE)).astype("f"),
            "session": np.repeat(np.arange(sessions), SLATE),
        }
    )
    drawn = rows.select(utility).to_series() + rng.gumbel(size=len(rows))
    rows = rows.with_columns(drawn=drawn, clicked=False, known=pl.col("habit") > 0, baseline=pl.lit(0, pl.Float32))
    rows = rows.with_columns(purchased=pl.col("drawn") == pl.col("drawn").max().over("session")).drop("drawn")
    reorder = (pl.col("purchased") & pl.col("known")).any().over("session")
    return rows.with_columns(type=pl.when(reorder).then(REC).otherwise(NEW))


def habit_effect(ranker):
    probe = np.array([[near, habit, 0.5] for habit in (1, 0) for near in np.linspace(-1, 1, 21)], dtype=np.float32)
    with_habit, without = ranker.predict(probe).reshape(2, -1)
    return (with_habit - without).mean()


def test_labels_follow_equation_9():
    rows = pl.DataFrame(
        {"purchased": [1, 1, 0, 0, 0, 0], "clicked": [1, 0, 1, 1, 0, 0], "known": [0, 1, 0, 1, 0, 1]}
    ).cast(pl.Boolean)
    settings = RankerSettings(new_click_label=0.3, known_click_label=0.1)
    assert graded_labels(rows, settings).tolist() == [1, 1, 0.3, 0.1, 0, 0]


def test_cold_starts_weigh_as_trials_unless_they_have_their_own_weight():
    rows = pl.DataFrame({"type": [CS, NEW, REC]})
    assert session_weights(rows, RankerSettings(trial_weight=3)).tolist() == [3, 3, 1]
    assert session_weights(rows, RankerSettings(trial_weight=3, cold_start_weight=1.5)).tolist() == [1.5, 3, 1]


@pytest.mark.parametrize(
    "settings",
    [
        RankerSettings(trees=30),
        RankerSettings(trees=30, base_width=0),
        RankerSettings(trees=30, base_width=0, loss="YetiRankPairwise"),
        RankerSettings(trees=30, base_width=0, loss="PairLogit", max_pairs=5),
    ],
)
def test_each_loss_recovers_a_planted_preference(settings, tmp_path):
    train, validation = (choices(600, 3 * pl.col("near"), seed) for seed in (0, 1))
    ranker = fit_ranker(train, validation, settings, seed=0)
    features = feature_values(validation)
    scores = ranker.predict(features)
    best = validation["near"].to_numpy().reshape(-1, SLATE).argmax(axis=1)
    assert (scores.reshape(-1, SLATE).argmax(axis=1) == best).mean() > 0.7
    assert feature_importance(ranker, train)["near"] > 70
    assert np.ptp(scores - ranker.contributions(features).sum(axis=1)) < 1e-3

    ranker.save(str(tmp_path / "ranker.cbm"))
    np.testing.assert_allclose(Ranker.load(tmp_path / "ranker.cbm").predict(features), scores, atol=1e-6)


@pytest.mark.parametrize(
    ("first", "change"),
    [
        (RankerSettings(trees=5), {"trial_weight": 6}),
        (RankerSettings(trees=5, base_width=0, loss="PairLogit"), {"trial_weight": 6, "max_pairs": 3}),
    ],
)
def test_rows_that_are_quantised_once_keep_nothing_of_the_last_fit(first, change):
    train, validation = (choices(300, pl.col("near") + pl.col("habit"), seed) for seed in (0, 1))
    data, second = RankerData(train, validation, first, 0), first.model_copy(update=change)
    rankers = data.fit(first), data.fit(second), fit_ranker(train, validation, second, 0)
    before, reused, fresh = (ranker.predict(feature_values(validation)) for ranker in rankers)
    np.testing.assert_array_equal(reused, fresh)
    assert not np.allclose(before, reused)


def test_the_trial_weight_takes_its_logarithm_off_known_stores():
    train = choices(3000, pl.col("near") + 2 * pl.col("habit"))
    even, keen = (fit_ranker(train, pl.DataFrame(), RankerSettings(trial_weight=w, trees=5), 0) for w in (1, 4))
    assert habit_effect(even) == pytest.approx(2, abs=0.25)
    assert habit_effect(even) - habit_effect(keen) == pytest.approx(np.log(4), abs=0.25)


@pytest.mark.parametrize("base_width", [0, 64])
def test_the_baseline_undoes_uneven_sampling(base_width):
    rows = choices(3000, pl.col("near") + 2 * pl.col("habit"))
    chance = np.where(rows["known"], 1, 0.25)
    sample = rows.with_columns(baseline=-np.log(chance)).filter(
        pl.col("purchased") | (np.random.default_rng(1).random(len(rows)) < chance)
    )
    settings = RankerSettings(trial_weight=1, base_width=base_width, trees=5 if base_width else 80)
    assert habit_effect(fit_ranker(sample, pl.DataFrame(), settings, 0)) == pytest.approx(2, abs=0.3)


def test_fitting_stops_early_when_there_is_nothing_to_learn():
    train, validation = (choices(300, 0 * pl.col("near"), seed) for seed in (0, 1))
    ranker = fit_ranker(train, validation, RankerSettings(trees=500, patience=5), seed=0)
    _, curve = validation_curve(ranker)
    assert len(curve) == ranker.trees.tree_count_ + 5 < 100

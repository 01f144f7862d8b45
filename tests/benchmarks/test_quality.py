"""The evaluator against plain references, and the A/B test's statistics."""

import numpy as np
import polars as pl
import pytest

from benchmarks.ab_test import experiment, lift, user_outcomes
from benchmarks.cells import ROOT, Cell, Results
from benchmarks.quality import entries, recipes
from benchmarks.quality.data_sets import data_sets
from benchmarks.quality.tables import Standing, race
from benchmarks.quality.window import Window
from tests.simulator.simulated import Simulated, mrr
from uvr_core.evaluation.metrics import estimates

REAL = ROOT.parent / "shared" / "real"


def data_set(name, simulations=ROOT):
    return next(data_set for data_set in data_sets(REAL, simulations) if data_set.name == name)


@pytest.fixture(scope="module")
def window(tmp_path_factory):
    return Window(data_set("tiny", tmp_path_factory.mktemp("simulations")), 0)


def measured(window, scores):
    return {segment: found.mrr for segment, found in estimates(window.ranks({"x": scores}), "x").items()}


def test_the_evaluator_agrees_with_a_plain_reading_of_the_logs(window):
    kept = window.ids.filter(window.purchased).with_columns(kept=True)  # of a session's two orders, one counts
    rows = Simulated(window.data_set.folder).candidates.join(kept, ["session_id", "store_id"], "left")
    rows = rows.with_columns(purchased=pl.col("kept").fill_null(False))
    found = measured(window, entries.production(window).scores)
    plain = mrr(rows, -pl.col("production_rank"))
    untried = mrr(rows.filter(~pl.col("known")), -pl.col("production_rank"))
    assert found["all"] == pytest.approx(plain["all"])
    assert [found["new"], found["rec"], found["untried"]] == pytest.approx(
        [plain["new"], plain["rec"], untried["new"]], abs=0.005
    )


def test_demoting_known_stores_raises_new_and_not_untried(window):
    scores = entries.popularity(window).scores
    plain, demoted = measured(window, scores), measured(window, scores - 2 * window.known)
    assert demoted["new"] > plain["new"]
    assert demoted["untried"] == plain["untried"] == demoted["new"]


def test_a_recipe_ranks_its_own_domain(window):
    quick = {
        "domains": ["retail"],
        "walk_forward_slices": 0,
        "classifier": {"epochs": 1, "layers": 1},
        "ranker": {"trees": 5},
        "windows": {"train_days": 10, "max_train_days": 10, "max_holdout_days": 2},
    }
    entry = recipes.retrained(quick, window, 0)
    retail = window.sessions["domain"].to_numpy()[window.session] == 1
    assert entry.domains == ("retail",)
    assert np.array_equal(np.isfinite(entry.scores), retail)
    scores = {"uvr": entry.scores, "popularity": entries.popularity(window).scores}
    ranks = window.ranks(scores).filter(pl.col("domain") == 1)
    assert ranks["uvr"].mean() > ranks["popularity"].mean() + 0.05


def test_seeds_are_averaged_by_session(tmp_path):
    def cell(seed, reciprocal):
        def run(folder):
            columns = {"user": [0, 1], "type": 1, "domain": 0, "new_store": False, "ranker": reciprocal}
            pl.DataFrame(columns).write_parquet(folder / "ranks.parquet")
            return [{"cpu_seconds": 10 * seed, "stage_seconds": {}, "mrr": {"all": {"mrr": np.mean(reciprocal)}}}]

        return Cell(str(seed), "", run)

    results, cells = Results(tmp_path), [cell(1, [1.0, 0.5]), cell(2, [0.5, 0.5]), cell(3, [0.1, 0.1])]
    results.run(cells[0]), results.run(cells[1])
    standing = Standing.of(cells, results)
    assert (standing.ranks["ranker"].to_list(), standing.overall, standing.cpu_seconds) == (
        [0.75, 0.5],
        [0.75, 0.5],
        15,
    )


def test_the_race_ends_where_the_peers_mean_is_first_reached():
    runs = {
        "classifier-1": ([0.3], 1),
        "classifier-2": ([0.45], 2),
        "classifier-4": ([0.6], 4),
        "rectools-sasrec": ([0.3, 0.5], 40),
    }
    rows = race({row: Standing(None, overall, seconds, {}) for row, (overall, seconds) in runs.items()})
    assert [(row["ranker"], row["of SASRec's time"]) for row in rows] == [
        ("rectools-sasrec", "100.0%"),
        ("classifier-1", "2.5%"),
        ("classifier-2", "5.0%"),
    ]


def test_a_lift_by_hand():
    found = lift(np.array([1, 3]), np.array([4, 4]), np.array([3, 3]), np.array([4, 4]))
    margin = np.exp(1.96 * np.sqrt((1 + 1) / 4**2))
    assert found == pytest.approx({"a": 0.5, "b": 0.75, "lift": 0.5, "low": 1.5 / margin - 1, "high": 1.5 * margin - 1})


def test_an_aa_test_finds_nothing_and_a_reversed_ranking_is_caught(window):
    scores = entries.production(window).scores
    control, same, reversed_ = (user_outcomes(window, *arm) for arm in [(scores, 0), (scores, 1), (-scores, 1)])
    for metric in ("trials", "conversions"):
        result = experiment(control, same, metric)
        assert result["exact"] == pytest.approx(0, abs=1e-6)
        assert 0.01 < result["significant"] < 0.1
        assert control[f"expected_{metric}"].sum() == pytest.approx(control[metric].sum(), rel=0.1)
    result = experiment(control, reversed_, "conversions")
    assert result["high"] < 0
    assert result["lift"] == pytest.approx(result["exact"], abs=result["high"] - result["low"])


@pytest.mark.skipif(not (REAL / "OMN").is_dir(), reason="the real data is not in ../shared/real")
def test_the_real_window_has_the_protocols_sessions():
    window = Window(data_set("OMN"), 0)
    assert window.sessions["type"].value_counts().sort("type")["count"].to_list() == [739, 735, 1036]
    assert len(window.store) == len(window.sessions) * 98

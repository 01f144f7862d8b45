import polars as pl
import pytest

from tests.simulator.simulated import BASELINES, KEYS, mrr
from uvr_core.errors import DataError
from uvr_core.simulator.truth import oracle_scores, replay


@pytest.fixture
def production(simulated):
    return simulated.slates.select(*KEYS, score=BASELINES["production"])


def test_the_oracle_as_shown_is_calibrated(simulated):
    rows = simulated.slates.join(oracle_scores(simulated.data, "FIN", as_shown=True), KEYS)
    assert len(rows) == len(simulated.slates)
    bands = rows.group_by(band=(pl.col("score") * 5).floor()).agg(pl.col("score", "purchased").mean())
    assert bands["purchased"].to_list() == pytest.approx(bands["score"].to_list(), abs=0.04)


def test_the_oracles_beat_production(simulated):
    blind, as_shown = (
        mrr(simulated.candidates.join(oracle_scores(simulated.data, "FIN", as_shown), KEYS), pl.col("score"))["all"]
        for as_shown in (False, True)
    )
    assert mrr(simulated.candidates, BASELINES["production"])["all"] < blind < as_shown


def test_replaying_production_gives_back_the_logged_ranks_and_chances(simulated, production):
    rows = replay(simulated.data, "FIN", production).join(simulated.slates, KEYS)
    rows = rows.join(oracle_scores(simulated.data, "FIN", as_shown=True), KEYS)
    assert (rows["rank"] == rows["production_rank"]).all()
    assert (rows["chance"] - rows["score"]).abs().max() < 1e-5
    assert rows["clicked"].sum() == pytest.approx(rows["clicked_right"].sum(), rel=0.05)


def test_a_better_order_sells_more(simulated, production):
    rankers = production.with_columns(-pl.col("score")), production, oracle_scores(simulated.data, "FIN")
    upside_down, logged, oracle = (replay(simulated.data, "FIN", scores)["purchased"].sum() for scores in rankers)
    assert upside_down < logged < oracle


def test_a_replay_depends_on_the_seed_and_not_on_the_order_of_rows(simulated):
    scores = oracle_scores(simulated.data, "FIN", sessions=simulated.sessions["session_id"].head(200).to_list())
    first = replay(simulated.data, "FIN", scores)
    assert first["session_id"].n_unique() == 200
    assert first.equals(replay(simulated.data, "FIN", scores.reverse()))
    assert not first.equals(replay(simulated.data, "FIN", scores, seed=1))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda scores: scores.slice(1),
        lambda scores: pl.concat([scores, scores.head(1)]),
        lambda scores: scores.with_columns(score=float("nan")),
        lambda scores: scores.with_columns(session_id=pl.lit("unknown")),
        lambda scores: scores.clear(),
    ],
)
def test_a_replay_refuses_scores_that_do_not_match_the_slates(simulated, production, spoil):
    with pytest.raises(DataError, match="one finite score for each candidate"):
        replay(simulated.data, "FIN", spoil(production))


def test_real_data_has_no_oracle(tmp_path):
    with pytest.raises(DataError, match="no truth/ folder"):
        oracle_scores(str(tmp_path), "FIN")

"""The gate, with stand-in models on the tiny country's real test sessions."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.evaluation.test_metrics import frame
from tests.pipeline.country import extracted
from uvr_core.data.histories import Histories
from uvr_core.data.sessions import between, purchase_sessions
from uvr_core.evaluation.gate import decide
from uvr_core.evaluation.judge import Judge
from uvr_core.evaluation.metrics import changes, estimates
from uvr_core.evaluation.settings import GateSettings
from uvr_core.features.candidates import Candidates
from uvr_core.features.matrix import feature_matrix
from uvr_core.features.replay import Replay
from uvr_core.scorer import Scores
from uvr_core.terms import NEW, REC

PAPER_GATE = GateSettings(max_champion_loss=None, max_anchor_loss=None)


class Model:
    def __init__(self, rule, trained_through, trial_weight=2.0):
        self.rule = rule
        self.manifest = SimpleNamespace(
            domain="restaurant",
            history_lag="live",
            features=[],
            trained_through=trained_through,
            trial_weight=trial_weight,
            cold_start_weight=trial_weight,
        )

    def score(self, batch, market):
        nothing = np.zeros(len(batch.store))
        names = ["popularity_over_distance", "orders_45d"]
        features = feature_matrix(Candidates(batch, market, nothing), names)
        return Scores(self.rule(*features.T.astype(float)), nothing, features)


def popular(nearby_popularity, _orders):
    return nearby_popularity


def sensible(nearby_popularity, orders):
    return np.log(nearby_popularity + 1e-3) + 2 * np.log1p(orders)


def shuffled(*features):
    return np.random.default_rng(0).permutation(sensible(*features))


@pytest.fixture(scope="module")
def judge(tiny, tmp_path_factory):
    extract = extracted(tiny, tmp_path_factory.mktemp("gate"), {"windows": {"test_days": 21}})
    logs, windows = extract.logs, extract.windows
    sessions = between(purchase_sessions(logs), windows.test_start, windows.end).filter(domain=0)
    batches = list(Replay(logs, "live", 10).batches(sessions, ""))

    def judged(rule, champion=None, settings=None, trial_weight=2.0, champion_through=windows.validation_start):
        model = Model(rule, windows.validation_start, trial_weight)
        judge = Judge(model, champion and Model(champion, champion_through), {"live": Histories(logs)})
        for logged in batches:
            judge.add(logged)
        return judge.verdict(settings or GateSettings(), None)

    judged.windows = windows
    return judged


def test_a_sensible_model_passes_alone_and_against_its_equal(judge):
    assert judge(sensible).decision.passed
    assert judge(sensible, champion=sensible).decision.passed


def test_popularity_passes_the_papers_rule_with_a_warning_but_not_the_default_gate(judge):
    papers = judge(popular, settings=PAPER_GATE).decision
    assert papers.passed
    assert "reorder MRR" in papers.warnings[0]
    alone, against_champion = judge(popular).decision, judge(popular, champion=sensible).decision
    assert [block for block in alone.blocks if "under the production MRR" in block]
    assert [block for block in against_champion.blocks if "under the champion's" in block]


def test_a_shuffled_model_fails_even_the_papers_rule(judge):
    assert "does not exceed the benchmark" in judge(shuffled, settings=PAPER_GATE).decision.blocks[0]


def test_a_changed_trial_weight_faces_only_the_papers_rule_and_the_anchor(judge):
    blocks = judge(popular, champion=sensible, trial_weight=9.0).decision.blocks
    assert len(blocks) == 1
    assert "production" in blocks[0]


def test_one_score_that_is_not_finite_blocks(judge):
    def spoilt(*features):
        return np.append(sensible(*features)[:-1], np.inf)

    assert judge(spoilt).decision.blocks == ["the ranker gave a score that is not a finite number"]


def test_too_few_trials_block(judge):
    trials = judge(sensible).mrr["ranker"]["new"].sessions
    assert judge(sensible, settings=GateSettings(min_trial_sessions=trials)).decision.passed
    assert f"{trials} trial" in judge(sensible, settings=GateSettings(min_trial_sessions=trials + 1)).decision.blocks[0]


def test_a_champion_is_not_judged_on_days_that_it_learnt_from(judge):
    partly = judge(sensible, champion=popular, champion_through=judge.windows.test_start)
    assert 0 < partly.against_champion["all"].sessions < partly.mrr["ranker"]["all"].sessions
    wholly = judge(sensible, champion=popular, champion_through=judge.windows.end)
    assert not wholly.against_champion
    assert "no comparison" in wholly.decision.warnings[-1]


@pytest.mark.parametrize("anchor", ["production", "benchmark"])
def test_ten_losses_of_4_percent_cannot_add_up(anchor):
    rng = np.random.default_rng(0)
    kind = np.resize([NEW, REC], 4000)
    first = rng.uniform(0.2, 0.8, 4000)
    # The same overall MRR as the first model, earned on reorders.
    reference = first + np.where(kind == NEW, -0.2, 0.2)
    champion, passed = first, []
    for day in range(1, 11):
        model = first * 0.96**day
        ranks = frame(range(4000), kind, ranker=model, champion=champion, benchmark=reference, production=reference)
        mrr = {name: estimates(ranks, name) for name in {"ranker", "benchmark", anchor}}
        decision = decide(mrr, changes(ranks.head(200), "ranker", "champion"), GateSettings())
        # Each day's loss against the day before is too small for the champion rule.
        assert not [block for block in decision.blocks if "champion" in block]
        passed.append(decision.passed)
        champion = model
    assert passed == [True] * 3 + [False] * 7


def test_a_loss_against_the_champion_must_be_certain_to_block():
    rng = np.random.default_rng(0)

    def decision(users):
        old = rng.uniform(0.3, 0.7, users)
        noise = np.resize([-0.25, 0.25], users)
        ranks = frame(range(users), [NEW] * users, ranker=old * 0.92 + noise, champion=old, benchmark=old / 2)
        mrr = {name: estimates(ranks, name) for name in ("ranker", "benchmark")}
        return decide(mrr, changes(ranks, "ranker", "champion"), GateSettings())

    assert decision(users=120).passed
    assert not decision(users=4000).passed


def steady(ranked_by_production=0, **options):
    """The decision on a model that is well ahead of the benchmark, where production is perfect on what it ranked."""
    production = [1.0] * ranked_by_production + [None] * (200 - ranked_by_production)
    ranks = frame(range(200), [NEW] * 200, ranker=[0.5] * 200, benchmark=[0.2] * 200, production=production)
    mrr = {name: found for name in ("ranker", "benchmark", "production") if (found := estimates(ranks, name))}
    return decide(mrr, {}, GateSettings(), **options)


def test_production_is_the_anchor_only_if_it_ranked_nearly_every_session():
    assert steady(ranked_by_production=3).passed
    assert not steady(ranked_by_production=195).passed


def test_purchases_outside_their_slates_warn_and_block_once_they_are_most():
    assert steady(1, outside_slate=50).passed
    assert "50 test purchases (20.0%)" in steady(1, outside_slate=50).warnings[0]
    assert "opening_hours" in steady(1, outside_slate=201).blocks[0]

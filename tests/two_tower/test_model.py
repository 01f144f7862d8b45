"""The towers on a planted town, offline and through the live ranker."""

import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from tests.two_tower.conftest import train
from tests.two_tower.town import SIDE_OF, STEP, extracted, request, stores, write_town
from uvr_core.data.histories import Histories
from uvr_core.data.sessions import between
from uvr_core.errors import BundleError
from uvr_core.evaluation.metrics import changes
from uvr_core.features.replay import Replay
from uvr_core.registry.bundle import Bundle
from uvr_core.sequences.ragged import offsets_of
from uvr_core.serving.messages import RequestError
from uvr_core.serving.ranker import LiveRanker
from uvr_core.serving.store import OnlineStore
from uvr_core.stages import collections
from uvr_core.stages.collections import judge_collections, lexicon_of, train_collections, training_sessions
from uvr_core.stages.publish import publish
from uvr_core.stages.rankers import read_summary
from uvr_core.two_tower.calibration import calibration
from uvr_core.two_tower.inputs import Shelf
from uvr_core.two_tower.judge import hits
from uvr_core.two_tower.placing import Placing
from uvr_core.two_tower.scorer import CollectionScorer
from uvr_core.two_tower.sessions import collection_batches, collection_sessions
from uvr_core.two_tower.trained import Towers


def sessions_of(extract):
    return collections.sessions_of(extract, lexicon_of(extract))


def replay_of(extract):
    return Replay(extract.logs, "live", extract.config.delivery_radius_km)


def last_day(extract):
    sessions = sessions_of(extract).filter(pl.col("day") == pl.max("day"))
    return next(collection_batches(replay_of(extract), sessions, ""))


def judged(trained, champion=None):
    extract = trained.extract
    return judge_collections(extract, trained.rankers, champion, replay_of(extract), {"live": Histories(extract.logs)})


def live(bundle, extract, home, monkeypatch):
    monkeypatch.setenv("UVR_HOME", str(home))
    publish(extract)
    return LiveRanker(bundle, 1, OnlineStore.open(30))


@pytest.fixture
def ranker(trained, tmp_path, monkeypatch):
    return live(trained.bundle, trained.extract, tmp_path, monkeypatch)


def ranked(ranker, tag, **fields):
    return [store["store_id"] for store in ranker.rank(**request(tag, **fields))["stores"]]


def test_a_burger_lovers_chain_tops_burgers_and_not_a_tag_that_training_never_saw(ranker, trained):
    assert "Ice cream" not in training_sessions(trained.extract, sessions_of(trained.extract))["tag"]
    for user in (f"u{number}" for number in range(0, 60, 3)):
        assert ranked(ranker, "Burgers", user=user)[0] == "Burgers chain"
        assert ranked(ranker, "Ice cream", user=user).index("Burgers chain") >= 2


def test_a_tag_and_a_store_that_are_newer_than_the_model_are_ranked(trained, town, tmp_path, monkeypatch):
    data = shutil.copytree(town, tmp_path / "data")
    opened = stores().filter(store_id="Ice cream 1").with_columns(store_id=pl.lit("new"), description=pl.lit("Sorbet"))
    campaign = pl.col("tags").list.eval(pl.element().replace("Ice cream", "Summer 2026"))
    pl.concat([stores(), opened]).with_columns(campaign).write_parquet(data / "FIN/stores.parquet")
    ranker = live(trained.bundle, extracted(data, tmp_path / "extract"), tmp_path, monkeypatch)
    order = ranked(ranker, "Summer 2026")
    assert len(order) == 26 and "new" in order
    assert order.index("Burgers chain") >= 2


def test_requests_without_history_stores_or_tag(ranker):
    answer = ranker.rank(**request("Salads", user=None, lon=24.9 + 12 * STEP))
    assert answer["model"] == "collections" and np.isfinite([store["score"] for store in answer["stores"]]).all()
    assert {store["store_id"] for store in answer["stores"][:3]} <= {f"Salads {n}" for n in range(10, 15)}
    assert ranked(ranker, "No such tag") == []
    assert ranked(ranker, "Pizza", candidates=["Sushi 1", "Pizza 2", "unlisted"]) == ["Pizza 2"]
    with pytest.raises(RequestError, match="tag"):
        ranked(ranker, None)


def test_serving_gives_the_scores_that_were_judged(ranker, trained):
    logged, logs = last_day(trained.extract), trained.extract.logs
    batch = logged.batch
    market = ranker._store.snapshot("FIN").market
    offline = CollectionScorer(trained.bundle).score(batch, market).ranker
    ids = market.catalogue.table.store_id[batch.store]
    for number, session in enumerate(logged.sessions.head(20).iter_rows(named=True)):
        time = np.datetime64(session["time"], "us")
        answer = ranker.rank(
            **request(session["tag"], logs.users["user_id"][session["user"]], time=f"{time}Z", lon=session["lon"])
        )
        own = batch.session == number
        served = {store["store_id"]: store["score"] for store in answer["stores"]}
        assert served == pytest.approx(dict(zip(ids[own], offline[own], strict=True)), abs=1e-4)


def test_contributions_add_up_to_the_score(trained, ranker):
    logged, scorer = last_day(trained.extract), CollectionScorer(trained.bundle)
    scores = scorer.score(logged.batch, logged.market)
    assert np.ptp(scores.ranker - scorer.contributions(scores.features).sum(axis=1)) < 1e-3
    assert len(ranker.rank(**request("Pizza", explain=True, limit=1))["stores"][0]["contributions"]) == 5


def test_the_funnel_holds_for_any_weights(trained):
    logged, towers = last_day(trained.extract), Towers.load(trained.bundle.towers)
    torch.manual_seed(0)
    for scale in (0.01, 0.3, 5):
        for weights in towers.model.parameters():
            torch.nn.init.normal_(weights, std=scale)
        order, basket, click = towers.bind(logged.market).score(logged.batch, with_chances=True).chances.values()
        assert ((order >= 0) & (order <= basket) & (basket <= click) & (click <= 1)).all()
        assert np.bincount(logged.batch.session, order).max() <= 1.001


@pytest.mark.parametrize("filtered", [True, False])
def test_the_user_tower_reads_what_a_plain_loop_finds(trained, filtered):
    logged, towers = last_day(trained.extract), Towers.load(trained.bundle.towers)
    batch, tags = logged.batch, logged.market.catalogue.frame["tags"].to_list()
    # Every user meets another's tag too, so that some histories have nothing in the collection.
    batch = replace(batch, tag=np.roll(batch.tag, 3) if filtered else batch.tag)
    batch.tag[::5] = "Coffee"
    layout = towers.layout.model_copy(update={"filter_history": filtered})
    requests = Shelf(logged.market, layout, towers.lexicon, towers.vocabulary).requests(batch)
    for number, tag in enumerate(batch.tag):
        bought = set(batch.purchases.store[slice(*batch.purchase_offsets[number : number + 2])])
        clicked = set(batch.clicks.store[slice(*batch.click_offsets[number : number + 2])])
        for bag, expected in ((requests.ordered, bought), (requests.viewed, clicked - bought)):
            own = slice(*bag.offsets[number : number + 2])
            assert set(bag.store[own]) == {store for store in expected if tag in tags[store] or not filtered}
    totals = np.diff(np.append(0, requests.ordered.weight.cumsum(dtype=float))[requests.ordered.offsets])
    assert set(totals.round(3)) == ({0, 1} if filtered else {1})


def test_a_view_without_an_order_counts_against_its_kind(trained):
    logged, towers = last_day(trained.extract), Towers.load(trained.bundle.towers)
    requests = Shelf(logged.market, towers.layout, towers.lexicon, towers.vocabulary).requests(logged.batch)
    torch.nn.init.zeros_(towers.model.user_tower[-1].weight), torch.nn.init.zeros_(towers.model.user_tower[-1].bias)
    vectors = torch.randn(len(logged.market.catalogue) + 1, 8)
    one_each = offsets_of(np.ones(len(logged.batch), int))
    ordered, viewed = (
        type(requests.ordered)(np.full(len(logged.batch), store), np.ones(len(logged.batch), np.float32), one_each)
        for store in (3, 7)
    )
    user = towers.model.user_vectors(vectors, replace(requests, ordered=ordered, viewed=viewed))[0]
    torch.testing.assert_close(user, vectors[3] - 0.2 * vectors[7])


def test_the_verdict_is_on_recall_and_names_the_unseen(trained):
    result = judged(trained, champion=trained.bundle)
    found, windows = result.collections, trained.extract.windows
    assert result.metric == "recall@10" and result.mrr["ranker"] == found.scorers["ranker"].recall
    assert result.against_champion["all"].relative == 0
    tested = between(sessions_of(trained.extract), windows.test_start, windows.end).filter(pl.col("purchased") >= 0)
    assert found.slices["tags unseen in training"].mrr["all"].sessions == len(tested.filter(tag="Ice cream"))
    assert 0.15 < found.slices["users unseen in training"].mrr["all"].sessions / len(tested) < 0.35
    assert found.scorers["ranker"].mrr["new"].mrr > 1.2 * found.scorers["popularity"].mrr["new"].mrr
    # Three sessions in ten end without an order, which only training on them can teach.
    for step in ("order", "basket", "click"):
        parts = found.calibration[step].values()
        assert sum(own.predicted for own in parts) == pytest.approx(sum(own.observed for own in parts), rel=0.15)


def test_recall_and_calibration_by_hand():
    ranks = pl.DataFrame({"user": [1, 2, 3], "ranker": [1 / 10, 1 / 10.5, None]})
    assert hits(ranks).rows() == [(1, 1), (2, 0), (3, None)]
    found = calibration(np.array([0.7, 0.3]), np.array([0.0, 1.0]))
    assert (found.predicted, found.observed, found.misplaced) == pytest.approx((1, 1, 1.4))


def test_a_champion_with_few_hits_gives_finite_changes():
    ranks = pl.DataFrame({"user": [1, 2, 3], "type": [0, 1, 1], "ranker": [1.0, 1, 1], "champion": [0.0, 0, 1]})
    found = changes(ranks.with_columns(ranker_untried="ranker", champion_untried="champion"), "ranker", "champion")
    assert "cs" not in found
    assert (found["new"].relative, found["new"].low, found["new"].high) == (1, 0, 1)


@pytest.fixture(scope="module")
def unlogged(tmp_path_factory):
    return write_town(tmp_path_factory.mktemp("unlogged"), logged=False)


def test_orders_alone_train_the_order_head_on_seeded_tags(unlogged, tmp_path):
    trained = train(unlogged, tmp_path, epochs=1, side_tag_weight=0.25)
    logs, config, lexicon = trained.extract.logs, trained.extract.config, lexicon_of(trained.extract)
    sessions = collection_sessions(logs, config, lexicon)
    drawn = sessions.with_columns(logs.stores.select("store_id", "tags")[sessions["purchased"]])
    assert len(drawn) == len(logs.orders) and drawn.select(pl.col("tags").list.contains(pl.col("tag")).all()).item()
    for tag in ("Pizza", "Sushi"):  # listed first, and last
        assert (drawn.filter(store_id=f"{tag} chain")["tag"] == tag).mean() == pytest.approx(1 / 1.25, abs=0.06)
    assert sessions.equals(collection_sessions(logs, config, lexicon))
    assert not sessions.equals(collection_sessions(logs, config.model_copy(update={"seed": 1}), lexicon))
    assert list(judged(trained).collections.calibration) == ["order"]


@pytest.mark.parametrize(
    ("settings", "chain_tops"),
    [
        ({}, False),
        ({"side_tag_weight": 1}, False),
        ({"side_tag_weight": 1, "specialist_first": False}, True),
    ],
)
def test_with_orders_alone_a_chain_does_not_top_its_side_tag(settings, chain_tops, unlogged, tmp_path, monkeypatch):
    trained = train(unlogged, tmp_path, max_sessions=400, **settings)
    ranker = live(trained.bundle, trained.extract, tmp_path, monkeypatch)
    for first, (loved, side) in enumerate(SIDE_OF.items()):
        users = [f"u{number}" for number in range(first, 30, 3)]
        assert {ranked(ranker, loved, user=user)[0] for user in users} == {f"{loved} chain"}
        assert any(ranked(ranker, side, user=user)[0] == f"{loved} chain" for user in users) == chain_tops


def test_the_trial_weight_is_the_rankers_and_leaves_the_chances_alone(trained):
    logged, towers = last_day(trained.extract), Towers.load(trained.bundle.towers)
    assert towers.placing.trial_weight == trained.bundle.manifest.trial_weight == 2
    weighted, plain = (
        replace(towers, placing=Placing(trial_weight=weight)).bind(logged.market).score(logged.batch, with_chances=True)
        for weight in (2, 1)
    )
    np.testing.assert_allclose(np.exp(weighted.ranker - plain.ranker), np.where(logged.known(), 1, 2))
    np.testing.assert_array_equal(weighted.chances["order"], plain.chances["order"])


def test_unlogged_baskets_get_no_head_and_a_seed_repeats(tmp_path):
    trained = train(write_town(tmp_path / "data", baskets=False), tmp_path, max_sessions=10, epochs=1)
    assert Towers.load(trained.bundle.towers).steps == ["order", "click"]
    assert read_summary(trained.rankers, "collections").train_sessions == 10
    train_collections(trained.extract, tmp_path / "again")
    assert Bundle.open(tmp_path / "again/collections/bundle").manifest == trained.bundle.manifest

    (trained.bundle.towers / "towers.npz").write_bytes(b"damaged")
    with pytest.raises(BundleError, match=r"towers\.npz does not match"):
        Bundle.open(trained.rankers / "collections/bundle")


def test_a_country_without_tags_is_blocked_with_the_reason(tmp_path):
    data = write_town(tmp_path / "data", logged=False)
    stores().drop("tags").write_parquet(data / "FIN/stores.parquet")
    assert "no purchase had a tag" in judged(train(data, tmp_path)).decision.blocks[0]

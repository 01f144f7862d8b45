"""Honest and leaking columns, added to the tiny country's slates."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.evaluation.test_gate import Model, sensible
from tests.pipeline.country import extracted, read_tables, write_tables
from uvr_core.config import resolve_config
from uvr_core.data.histories import Histories
from uvr_core.data.sessions import between, purchase_sessions
from uvr_core.errors import ConfigError
from uvr_core.evaluation import leaks
from uvr_core.evaluation.judge import Judge
from uvr_core.evaluation.settings import GateSettings
from uvr_core.features.replay import Replay

purchased, clicked, noise = pl.col("purchased"), pl.col("clicked"), pl.col("noise")
in_a_third = pl.col("session_id").rank("dense") % 3 == 0
LEAKS = {
    "basket_size": pl.when(purchased).then(noise.exp()),
    "dwell_or_zero": clicked * noise.exp(),
    "empty_once_bought": pl.when(~purchased).then(noise),
    "basket_in_a_third": pl.when(purchased & in_a_third).then(noise),
    "lowered_in_a_third": noise - 6 * (purchased & in_a_third),
    "noisy": purchased + noise / 2,
    "noisy_dwell": clicked + noise / 2,
    "also_filled_at_random": pl.when(purchased | (noise > 1.5)).then(1.0),
}
HONEST = {
    "eta": 5 * pl.col("delivery_price") + noise,
    "production_score": -pl.col("production_rank").log() + noise / 20,
    "score_of_the_top_two": pl.when(pl.col("production_rank") <= 2).then(1 / pl.col("production_rank")),
    "perfect_model": pl.col("oracle"),
    "mostly_empty": pl.when(noise > 2).then(noise),
    "constant": pl.lit(1.0),
}
ON_SCROLL = {"price_once_seen": pl.when("impressed").then("delivery_price")}


class WithClassifier(Model):
    def score(self, batch, market):
        scores = super().score(batch, market)
        return replace(scores, logits=scores.ranker)


@pytest.fixture(scope="module", params=[4, 1000], ids=["short slates", "long slates"])
def judged(request, tiny, tmp_path_factory):
    """The blocks by feature, for a model that has every column."""
    tables, folder = read_tables(tiny), tmp_path_factory.mktemp("leaks")
    truth = pl.read_parquet(tiny / "FIN/truth", columns=["session_id", "store_id", "oracle"])
    slates = tables["slates"].join(truth, on=["session_id", "store_id"], maintain_order="left")
    slates = slates.filter(pl.col("production_rank") <= request.param)
    columns = LEAKS | HONEST | ON_SCROLL
    slates = slates.with_columns(noise=np.random.default_rng(0).normal(size=len(slates))).with_columns(**columns)
    settings = {"slate_features": list(columns), "windows": {"test_days": 7, "max_holdout_days": 7}}
    extract = extracted(write_tables(folder, tables | {"slates": slates}), folder / "extract", settings)
    logs, windows = extract.logs, extract.windows
    sessions = between(purchase_sessions(logs), windows.test_start, windows.end).filter(domain=0)
    batches = list(Replay(logs, "live", 10).batches(sessions, ""))

    def blocks(*trusted, production=True):
        model = WithClassifier(sensible, windows.validation_start)
        model.manifest.features = ["orders", "stores.rating", *(f"slates.{c}" for c in logs.manifest.slate_columns)]
        judge = Judge(model, None, {"live": Histories(logs)})
        for logged in batches:
            unranked = logged.slates.with_columns(production_rank=np.nan)
            judge.add(logged if production else replace(logged, slates=unranked))
        found = judge.verdict(GateSettings(trusted_features=trusted), None).decision.blocks
        return {block.split()[0]: block for block in found if "leak" in block}

    # Everyone sees the first four stores, so on short slates being seen tells nothing.
    blocks.expected = {f"slates.{name}" for name in LEAKS | (ON_SCROLL if request.param > 4 else {})}
    return blocks


@pytest.mark.parametrize("production", [True, False])
def test_each_leak_blocks_by_name_and_no_honest_feature_does(judged, production):
    blocks = judged(production=production)
    assert blocks.keys() == judged.expected
    assert "were purchased" in blocks["slates.basket_size"]
    assert "were clicked" in blocks["slates.dwell_or_zero"]
    assert "that looked likelier" in blocks["slates.noisy"]


def test_a_team_can_vouch_for_one_feature(judged):
    assert judged("slates.noisy").keys() == judged.expected - {"slates.noisy"}


def test_a_sample_of_a_large_window_is_enough(judged, monkeypatch):
    monkeypatch.setattr(leaks, "MAX_ROWS", 8000)
    assert {"slates.basket_size", "slates.noisy"} <= judged().keys() <= judged.expected


def test_a_trusted_feature_is_named_with_its_table():
    with pytest.raises(ConfigError, match=r"gate\.trusted_features.*stores\|slates"):
        resolve_config({"gate": {"trusted_features": ["eta"]}}, "FIN")

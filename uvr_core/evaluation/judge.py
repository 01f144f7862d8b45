"""Puts one domain's new model, its champion and the reference scorers through the test window."""

import numpy as np
import polars as pl

from uvr_core.data.histories import Histories, HistoryLag
from uvr_core.errors import BundleError
from uvr_core.evaluation.gate import decide
from uvr_core.evaluation.leaks import LeakCheck
from uvr_core.evaluation.metrics import changes, estimates, reciprocal_ranks
from uvr_core.evaluation.results import SCORERS, DomainEvaluation, RankerSummary
from uvr_core.evaluation.settings import GateSettings
from uvr_core.features.candidates import Candidates
from uvr_core.features.replay import LoggedBatch
from uvr_core.scorer import AnyScorer, Scores
from uvr_core.sequences.ragged import ranks_within

TOP_PLACES = 10


def benchmark_scores(candidates: Candidates) -> np.ndarray:
    """The paper's benchmark b: the reorder indicator plus the store's share of recent orders."""
    return (candidates.orders > 0) + candidates.statistic("recent_share")


class Judge:
    """Takes batches of test sessions, then gives the verdict."""

    metric = "MRR"

    def __init__(self, model: AnyScorer, champion: AnyScorer | None, histories: dict[HistoryLag, Histories]) -> None:
        self._model = model
        self._champion = champion
        self._histories = histories
        self._ranks: list[pl.DataFrame] = []
        self._top_places: dict[str, np.ndarray] = {}
        self._offered = np.array([], dtype=np.int32)
        self._all_finite = True
        self._candidates = self._unseen = self._outside_slate = 0
        self._warnings: set[str] = set()
        self._leaks = LeakCheck(model.manifest.features)

    def add(self, logged: LoggedBatch) -> None:
        batch, own_lag = logged.batch, self._model.manifest.history_lag
        scored = self._model.score(batch, logged.market)
        candidates = Candidates(batch, logged.market, scored.logits)
        scores = {"benchmark": benchmark_scores(candidates), "ranker": scored.ranker}
        scores |= self._references(candidates, scored)
        if logged.slates is not None:
            scores["production"] = -logged.slates["production_rank"].to_numpy()
        self._count_exposure(logged, scores)
        self._leaks.add(logged, candidates, [values for name, values in scores.items() if name != "ranker"])
        for lag in self._histories:
            scores[lag] = scored.ranker if lag == own_lag else self._lagged_scores(self._model, logged, lag)
        if (champion := self._champion_scores(logged)) is not None:
            scores["champion"] = champion
        self._ranks.append(ranks_of(logged, scores))
        self._observe(logged, scored)
        self._all_finite &= bool(np.isfinite(scored.ranker).all())
        self._candidates += len(batch.store)
        self._unseen += int(np.isnan(scored.logits).sum())
        self._outside_slate += int((~logged.in_slate & (logged.sessions["purchased"] >= 0).to_numpy()).sum())

    @property
    def ranks(self) -> pl.DataFrame:
        return pl.concat(self._ranks, how="diagonal") if self._ranks else pl.DataFrame()

    def verdict(self, settings: GateSettings, summary: RankerSummary) -> DomainEvaluation:
        ranks = self._gated(self.ranks)
        mrr = {name: found for name in SCORERS if name in ranks.columns and (found := estimates(ranks, name))}
        against_champion = changes(ranks, "ranker", "champion") if "champion" in ranks.columns else {}
        same_balance = not self._champion or _balance(self._champion) == _balance(self._model)
        decision = decide(
            mrr,
            against_champion,
            settings,
            all_finite=self._all_finite,
            same_balance=same_balance,
            outside_slate=self._outside_slate,
            metric=self.metric,
        )
        decision.blocks += self._leaks.blocks(settings.trusted_features)
        if self._champion and not against_champion:
            decision.warnings += sorted(self._warnings) or ["the champion learnt from the test days: no comparison"]
        return DomainEvaluation(
            domain=self._model.manifest.domain,
            decision=decision,
            metric=self.metric,
            ranker=summary,
            mrr=mrr,
            mrr_by_history_lag={lag: estimates(ranks, lag) for lag in self._histories if mrr},
            against_champion=against_champion,
            outside_slate=self._outside_slate,
            unseen_store_share=self._unseen / max(self._candidates, 1),
            exposure={name: np.sort(self._top_places[name][self._offered])[::-1].tolist() for name in mrr},
        )

    def _gated(self, ranks: pl.DataFrame) -> pl.DataFrame:
        """The frame whose means are `metric`."""
        return ranks

    def _references(self, candidates: Candidates, scored: Scores) -> dict[str, np.ndarray]:
        """Further scorers to compare with."""
        return {"classifier": scored.logits}

    def _observe(self, logged: LoggedBatch, scored: Scores) -> None:
        """For a judge that measures more than ranks."""

    def _lagged_scores(self, scorer: AnyScorer, logged: LoggedBatch, lag: HistoryLag) -> np.ndarray:
        return scorer.score(logged.lagged(self._histories[lag]), logged.market).ranker

    def _champion_scores(self, logged: LoggedBatch) -> np.ndarray | None:
        if not self._champion or logged.market.day <= self._champion.manifest.trained_through:
            return None
        try:
            return self._lagged_scores(self._champion, logged, self._champion.manifest.history_lag)
        except BundleError as mismatch:
            # A column may be dropped for good, and blocking on that would keep this champion for ever.
            self._warnings.add(f"no comparison with the champion: {mismatch}")
            return None

    def _count_exposure(self, logged: LoggedBatch, scores: dict[str, np.ndarray]) -> None:
        batch = logged.batch
        self._offered = np.union1d(self._offered, batch.store)
        for name, values in scores.items():
            top = batch.store[ranks_within(values, batch.slate_offsets) <= TOP_PLACES]
            places = np.bincount(top, minlength=len(logged.market.catalogue))
            self._top_places[name] = self._top_places.get(name, 0) + places


def _balance(scorer: AnyScorer) -> tuple[float, float]:
    return scorer.manifest.trial_weight, scorer.manifest.cold_start_weight


def ranks_of(logged: LoggedBatch, scores: dict[str, np.ndarray]) -> pl.DataFrame:
    """A frame of ranks, as `metrics` describes it."""
    session, sessions, untried = logged.batch.session, len(logged.batch), ~logged.known()
    columns = {}
    for name, values in scores.items():
        columns[name] = reciprocal_ranks(values, session, logged.purchased, sessions)
        columns[f"{name}_untried"] = reciprocal_ranks(values, session, logged.purchased, sessions, untried)
    if "production" in scores:
        ranked = np.bincount(session, ~np.isnan(scores["production"]), sessions) > 0
        columns["production"][~ranked] = columns["production_untried"][~ranked] = np.nan
    return logged.sessions.select("user", "type").with_columns(**columns).fill_nan(None).filter(logged.in_slate)

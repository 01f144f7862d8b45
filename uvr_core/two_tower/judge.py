"""Puts the model for collections through the rankers' gate, on recall@10, and looks at where it may be weak."""

import numpy as np
import polars as pl

from uvr_core.data.histories import Histories, HistoryLag
from uvr_core.evaluation.judge import TOP_PLACES, Judge
from uvr_core.evaluation.metrics import estimates
from uvr_core.evaluation.results import CollectionFindings, DomainEvaluation, Measures, RankerSummary
from uvr_core.evaluation.settings import GateSettings
from uvr_core.features.candidates import Candidates
from uvr_core.features.matrix import feature_matrix
from uvr_core.features.replay import LoggedBatch
from uvr_core.scorer import Scores
from uvr_core.two_tower.calibration import Calibrations
from uvr_core.two_tower.scorer import CollectionScorer

LARGE_COLLECTION = 30


def popularity_scores(candidates: Candidates) -> dict[str, np.ndarray]:
    """Shares of recent orders: the country's, and the district's, with ties broken by the next larger area."""
    shares = feature_matrix(candidates, ["area_7_share", "area_6_share", "store_recent_share"])
    return {"popularity": shares[:, -1], "district popularity": shares @ [1, 1e-3, 1e-6]}


def hits(ranks: pl.DataFrame) -> pl.DataFrame:
    """A frame of ranks with 1 for a purchase in the top ten and 0 for any other, so that its means are recall@10."""
    return ranks.with_columns((pl.col(pl.Float64) >= 1 / TOP_PLACES).cast(pl.Float64))


def measures(ranks: pl.DataFrame, scorer: str) -> Measures:
    return Measures(mrr=estimates(ranks, scorer), recall=estimates(hits(ranks), scorer))


class CollectionJudge(Judge):
    """Takes `collection_batches`, even of sessions without a purchase. `trained_on` are the model's sessions."""

    metric = f"recall@{TOP_PLACES}"

    def __init__(
        self,
        model: CollectionScorer,
        champion: CollectionScorer | None,
        histories: dict[HistoryLag, Histories],
        trained_on: pl.DataFrame,
    ) -> None:
        super().__init__(model, champion, histories)
        self._trained_on = trained_on
        self._sessions: list[pl.DataFrame] = []  # a row for each row of the ranks
        self._calibrations = Calibrations()

    @property
    def ranks(self) -> pl.DataFrame:
        """Also with each session's `tag`, and the `size` of its collection."""
        return super().ranks.hstack(pl.concat(self._sessions)) if self._sessions else pl.DataFrame()

    def verdict(self, settings: GateSettings, summary: RankerSummary) -> DomainEvaluation:
        result = super().verdict(settings, summary)
        if result.mrr:
            result.collections = self._findings(self.ranks)
        return result

    def _gated(self, ranks: pl.DataFrame) -> pl.DataFrame:
        return hits(ranks)

    def _references(self, candidates: Candidates, scored: Scores) -> dict[str, np.ndarray]:
        return popularity_scores(candidates)

    def _observe(self, logged: LoggedBatch, scored: Scores) -> None:
        size = np.diff(logged.batch.slate_offsets)
        self._sessions.append(logged.sessions.select("tag", size=size).filter(logged.in_slate))
        self._calibrations.add(logged, scored.chances)

    def _findings(self, ranks: pl.DataFrame) -> CollectionFindings:
        seen_user, seen_tag = (pl.col(name).is_in(self._trained_on[name].implode()) for name in ("user", "tag"))
        slices = {
            "users unseen in training": ~seen_user,
            "tags seen in training": seen_tag,
            "tags unseen in training": ~seen_tag,
            f"collections of over {LARGE_COLLECTION} stores": pl.col("size") > LARGE_COLLECTION,
        }
        return CollectionFindings(
            scorers={name: measures(ranks, name) for name in ("popularity", "district popularity", "ranker")},
            slices={name: measures(ranks.filter(rows), "ranker") for name, rows in slices.items()},
            calibration=self._calibrations.found(),
            small_share=len(ranks.filter(pl.col("size") <= TOP_PLACES)) / len(ranks),
        )

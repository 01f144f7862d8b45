"""Refits the rankers over a grid, with one classifier, and measures each on the validation days (appendix A)."""

import tempfile
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl

from uvr_core.config import Config
from uvr_core.data.sessions import all_sessions, between, purchase_sessions
from uvr_core.errors import DataError
from uvr_core.evaluation.metrics import reciprocal_ranks
from uvr_core.evaluation.sweep import Point, Reference, Request, Setting, Sweep, covers
from uvr_core.features.replay import Replay
from uvr_core.progress import progress_bar
from uvr_core.ranker.fitting import RankerData, feature_values
from uvr_core.ranker.model import Ranker
from uvr_core.stages.extract import Extract
from uvr_core.stages.slates import read_rows, score_slates


@dataclass(frozen=True)
class _Variant(Extract):
    """An extract whose config has other ranker settings."""

    setting: Setting

    @cached_property
    def config(self) -> Config:
        config = Extract(self.folder).config
        return config.model_copy(update={"ranker": config.ranker.model_copy(update=self.setting)})


def sweep(extract: Extract, classifier: Path, request: Request) -> Sweep:
    grid = request.grid(extract.config.ranker, extract.logs.manifest.has_slates)
    sessions = all_sessions(extract.logs).select("session", "user", "domain")
    ranks: list[pl.DataFrame] = []
    for _, sharing_rows in groupby(grid, lambda setting: setting.get("negatives")):
        variants = [_Variant(extract.folder, setting) for setting in sharing_rows]
        with tempfile.TemporaryDirectory(prefix="uvr-sweep-") as slates:
            score_slates(variants[0], classifier, Path(slates))
            ranks += [own.join(sessions, "session") for own in _validation_ranks(variants, Path(slates))]

    name: Reference = "production"
    reference = _production_ranks(extract)
    if reference is None or not covers(reference, ranks[0]):
        name, reference = (
            "trial weight 1",
            ranks[0].select("session", reference="ranker", reference_untried="ranker_untried"),
        )
    return Sweep(
        country=extract.logs.manifest.country,
        first_day=extract.windows.validation_start,
        last_day=extract.windows.test_start - timedelta(1),
        reference=name,
        max_reorder_loss=request.max_reorder_loss,
        points=[Point.of(setting, own.join(reference, "session")) for setting, own in zip(grid, ranks, strict=True)],
    )


def _validation_ranks(variants: list[_Variant], slates: Path) -> list[pl.DataFrame]:
    """A frame for each variant. Unlike a retrain, it never refits on the validation days."""
    first, by_domain = variants[0], []
    country, domains = first.logs.manifest.country, first.windows.domains
    with progress_bar(f"{country}: fitting rankers", len(variants) * len(domains)) as advance:
        for domain in domains:
            train, rows = read_rows(slates, domain, "train"), read_rows(slates, domain, "validation")
            if len(rows) and len(train) and not train["purchased"].all():
                data, ranks = RankerData(train, rows, first.config.ranker, first.config.seed), []
                for variant in variants:
                    ranks.append(_ranker_ranks(data.fit(variant.config.ranker), rows))
                    advance(1)
                by_domain.append(ranks)
    if not by_domain:
        raise DataError(f"{country}: no domain has sessions both to train and to validate on")
    return [pl.concat(parts) for parts in zip(*by_domain, strict=True)]


def _ranker_ranks(ranker: Ranker, rows: pl.DataFrame) -> pl.DataFrame:
    scores = ranker.predict(feature_values(rows))
    session, purchased, known = rows.select(pl.col("session").rle_id(), "purchased", "known")
    own = _ranks("ranker", scores, session.to_numpy(), purchased.to_numpy(), known.to_numpy(), session[-1] + 1)
    return rows.filter("purchased").select("session", "type").with_columns(**own)


def _production_ranks(extract: Extract) -> pl.DataFrame | None:
    """As the scorer `reference`, for the validation sessions that production ranked."""
    logs, config, windows = extract.logs, extract.config, extract.windows
    sessions, parts = between(purchase_sessions(logs), windows.validation_start, windows.test_start), []
    replay = Replay(logs, config.history_lag, config.delivery_radius_km)
    for logged in replay.batches(sessions, f"{logs.manifest.country}: reading production's ranks"):
        if logged.slates is None:
            return None
        scores, session, count = -logged.slates["production_rank"].to_numpy(), logged.batch.session, len(logged.batch)
        own = _ranks("reference", scores, session, logged.purchased, logged.known(), count)
        ranked = logged.in_slate & (np.bincount(session, ~np.isnan(scores), count) > 0)
        parts.append(logged.sessions.select("session").with_columns(**own).filter(ranked))
    return pl.concat(parts)


def _ranks(
    name: str, scores: np.ndarray, session: np.ndarray, purchased: np.ndarray, known: np.ndarray, sessions: int
) -> dict[str, np.ndarray]:
    return {
        name: reciprocal_ranks(scores, session, purchased, sessions),
        f"{name}_untried": reciprocal_ranks(scores, session, purchased, sessions, ~known),
    }

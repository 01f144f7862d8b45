"""Scores logged sessions with trained bundles, as serving would have ranked them."""

from collections.abc import Iterator
from datetime import date, timedelta

import polars as pl

from uvr_core.config import Config
from uvr_core.data.histories import Histories
from uvr_core.data.logs import Logs
from uvr_core.data.sessions import all_sessions, between
from uvr_core.errors import BundleError
from uvr_core.features.replay import Replay
from uvr_core.registry.bundle import Bundle
from uvr_core.scorer import Scorer
from uvr_core.sequences.ragged import ranks_within
from uvr_core.terms import DOMAINS, Domain

SCHEMA = pl.Schema({"session_id": pl.String, "store_id": pl.String, "score": pl.Float64, "rank": pl.Int32})


def score_sessions(
    logs: Logs, config: Config, bundles: dict[Domain, Bundle], start: date, end: date
) -> Iterator[pl.DataFrame]:
    """Frames of SCHEMA for the sessions from `start` until `end` whose domain has a bundle. Rank 1 is the best."""
    for bundle in bundles.values():
        _check_fit(bundle, logs, start)
    scorers = {DOMAINS.index(domain): Scorer(bundle) for domain, bundle in bundles.items()}
    histories = {lag: Histories(logs, lag) for lag in {bundle.manifest.history_lag for bundle in bundles.values()}}
    sessions = between(all_sessions(logs), start, end).filter(pl.col("domain").is_in(list(scorers)))
    replay = Replay(logs, config.history_lag, config.delivery_radius_km)
    for logged in replay.batches(sessions, f"{logs.manifest.country}: scoring"):
        scorer = scorers[logged.batch.domain[0]]
        lag = scorer.manifest.history_lag
        batch = logged.batch if lag == config.history_lag else logged.lagged(histories[lag])
        scores = scorer.score(batch, logged.market).ranker
        columns = {
            "session_id": logged.sessions["session_id"].gather(batch.session),
            "store_id": logged.market.catalogue.frame["store_id"].gather(batch.store),
            "score": scores,
            "rank": ranks_within(scores, batch.slate_offsets),
        }
        yield pl.DataFrame(columns, schema=SCHEMA)


def _check_fit(bundle: Bundle, logs: Logs, start: date) -> None:
    model = bundle.manifest
    if start <= model.trained_through:
        raise BundleError(
            f"the {model.domain} model learnt from sessions through {model.trained_through}, so its scores for "
            f"them would flatter it. Score from {model.trained_through + timedelta(1)}, or retrain as of {start}."
        )
    if model.timezone != logs.manifest.timezone:
        raise BundleError(
            f"the {model.domain} model was trained in the time zone {model.timezone}, "
            f"but the config says {logs.manifest.timezone}"
        )

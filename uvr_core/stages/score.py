"""Scores logged sessions with trained bundles, as serving would have ranked them."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

import polars as pl
from pyarrow.parquet import ParquetWriter

from uvr_core.config import Config
from uvr_core.data.histories import Histories
from uvr_core.data.logs import Logs
from uvr_core.data.sessions import all_sessions, between
from uvr_core.errors import BundleError, DataError
from uvr_core.features.replay import Replay
from uvr_core.registry.bundle import Bundle
from uvr_core.scorer import Scorer
from uvr_core.sequences.ragged import ranks_within
from uvr_core.terms import DOMAINS, Domain

SCHEMA = pl.Schema({"session_id": pl.String, "store_id": pl.String, "score": pl.Float64, "rank": pl.Int32})


@dataclass
class Tally:
    rows: int = 0
    sessions: int = 0
    no_candidates: int = 0
    no_model: dict[Domain, int] = field(default_factory=dict)


def write_scores(logs: Logs, config: Config, bundles: dict[Domain, Bundle], start: date, out: Path) -> Tally:
    """Streams the scores from `start` to the end of the logs into `out`, which appears whole or not at all."""
    end, tally = logs.manifest.as_of, Tally()
    asked = Counter(DOMAINS[domain] for domain in between(all_sessions(logs), start, end)["domain"])
    if not asked:
        raise DataError(f"{logs.manifest.country} has no sessions from {start} until {end}")
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".uvr-") as scratch:
        draft = Path(scratch, out.name)
        with ParquetWriter(draft, SCHEMA.to_frame().to_arrow().schema) as writer:
            for scores in score_sessions(logs, config, bundles, start, end):
                writer.write_table(scores.to_arrow())
                tally.rows += len(scores)
                tally.sessions += scores["session_id"].n_unique()
        draft.replace(out)
    tally.no_model = {domain: count for domain, count in asked.items() if domain not in bundles}
    tally.no_candidates = asked.total() - tally.sessions - sum(tally.no_model.values())
    return tally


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

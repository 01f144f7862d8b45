"""Stage 3: scores the slates of the training and validation windows, and streams the ranker's rows to disk.

A day's rows depend on no other day's, so shards can share out the days, each writing to a folder of its own.
"""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from pyarrow.parquet import ParquetWriter
from pydantic import BaseModel

from uvr_core.classifier.checkpoint import checkpoint_folder
from uvr_core.classifier.scoring import Classifier
from uvr_core.data.sessions import between, purchase_sessions
from uvr_core.features.matrix import feature_names
from uvr_core.features.replay import LoggedBatch, Replay
from uvr_core.ranker.rows import training_rows, validation_rows
from uvr_core.stages.extract import Extract
from uvr_core.terms import DOMAINS, Domain

# `refit` is the validation window, cut down as the training window is.
Rows = Literal["train", "validation", "refit"]


class SlateCounts(BaseModel):
    outside_slate: dict[Domain, int]


def score_slates(extract: Extract, classifier: Path, out: Path, shard: int = 0, shards: int = 1) -> None:
    """Scores every `shards`th day."""
    config, cutoffs = extract.config, extract.classifier_cutoffs
    replay = Replay(extract.logs, config.history_lag, config.delivery_radius_km)
    sessions = _sessions(extract).filter(pl.col("day") % shards == shard)
    batches = replay.batches(sessions, f"{extract.logs.manifest.country}: scoring slates")
    counts = SlateCounts(outside_slate=dict.fromkeys(DOMAINS, 0))
    load = lru_cache(maxsize=1)(Classifier.load)
    for (market, code), of_day in groupby(batches, lambda logged: (logged.market, int(logged.batch.domain[0]))):
        # The last checkpoint that predates the day. The paper's lone checkpoint scores the days before it too.
        number = max(bisect_right(cutoffs, market.day) - 1, 0)
        checkpoint = load(checkpoint_folder(classifier, number)).bind(market.catalogue.table)
        domain, rng = DOMAINS[code], np.random.default_rng([config.seed, market.day.toordinal(), code])
        with ExitStack() as stack:
            writers: dict[Rows, ParquetWriter] = {}
            for logged in of_day:
                counts.outside_slate[domain] += int((~logged.in_slate).sum())
                for kind, rows in _rows(extract, logged, checkpoint.logits(logged.batch), rng):
                    table = rows.to_arrow()
                    if kind not in writers:
                        path = out / f"{domain}-{kind}-{market.day}.parquet"
                        writer = ParquetWriter(path, table.schema, compression="lz4", use_dictionary=False)
                        writers[kind] = stack.enter_context(writer)
                    writers[kind].write_table(table)
    (out / "counts.json").write_text(counts.model_dump_json())


def read_rows(slates: Path, domain: Domain, kind: Rows) -> pl.DataFrame:
    """By day, from `slates` or the shards' folders within it."""
    days = sorted(slates.rglob(f"{domain}-{kind}-*.parquet"), key=lambda path: path.name)
    return pl.read_parquet(days, glob=False) if days else pl.DataFrame()


def read_counts(slates: Path) -> SlateCounts:
    shards = [SlateCounts.model_validate_json(path.read_bytes()) for path in slates.rglob("counts.json")]
    return SlateCounts(outside_slate={domain: sum(own.outside_slate[domain] for own in shards) for domain in DOMAINS})


def _sessions(extract: Extract) -> pl.DataFrame:
    """The purchase sessions of both windows, thinned at random where a domain has more than its cap."""
    windows, settings = extract.windows, extract.config.ranker
    sessions = between(purchase_sessions(extract.logs), windows.train_start, windows.test_start)
    in_training = pl.col("day") < windows.validation_start.toordinal()
    cap = pl.when(in_training).then(settings.max_train_sessions).otherwise(settings.max_validation_sessions)
    return (
        sessions.with_columns(draw=np.random.default_rng(extract.config.seed).random(len(sessions)))
        .filter(pl.col("domain").is_in([DOMAINS.index(domain) for domain in windows.domains]))
        .filter(pl.col("draw").rank().over("domain", in_training) <= cap)
    )


def _rows(
    extract: Extract, logged: LoggedBatch, logits: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[Rows, pl.DataFrame]]:
    features = feature_names(extract.logs.manifest, extract.config)
    in_training = logged.market.day < extract.windows.validation_start
    yield "train" if in_training else "refit", training_rows(logged, logits, features, extract.config.ranker, rng)
    if not in_training:
        yield "validation", validation_rows(logged, logits, features, extract.config.ranker)

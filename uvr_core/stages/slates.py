"""Stage 3: scores the slates of the training and validation windows, and streams the ranker's rows to disk."""

from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from pyarrow.parquet import ParquetWriter
from pydantic import BaseModel

from uvr_core.classifier.scoring import Classifier
from uvr_core.data.sessions import between, purchase_sessions
from uvr_core.features.matrix import feature_names
from uvr_core.features.replay import LoggedBatch, Replay
from uvr_core.ranker.rows import training_rows, validation_rows
from uvr_core.stages.classifier import checkpoint_folder
from uvr_core.stages.extract import Extract
from uvr_core.terms import DOMAINS, Domain

# `refit` is the validation window, cut down as the training window is.
Rows = Literal["train", "validation", "refit"]


class SlateCounts(BaseModel):
    outside_slate: dict[Domain, int]


def score_slates(extract: Extract, classifier: Path, out: Path) -> None:
    config, rng = extract.config, np.random.default_rng(extract.config.seed)
    features = feature_names(extract.logs.manifest, config)
    replay = Replay(extract.logs, config.history_lag, config.delivery_radius_km)
    sessions = _sessions(extract, rng)
    counts = SlateCounts(outside_slate=dict.fromkeys(DOMAINS, 0))
    with ExitStack() as stack:
        writers: dict[Path, ParquetWriter] = {}
        for number, (start, end) in enumerate(_checkpoint_spans(extract)):
            checkpoint = Classifier.load(checkpoint_folder(classifier, number))
            description = f"{extract.logs.manifest.country}: scoring slates from {start}"
            for logged in replay.batches(between(sessions, start, end), description):
                logits = checkpoint.bind(logged.market.catalogue.table).logits(logged.batch)
                domain = DOMAINS[logged.batch.domain[0]]
                counts.outside_slate[domain] += int((~logged.in_slate).sum())
                for kind, rows in _rows(extract, logged, logits, features, rng):
                    path, table = _rows_path(out, domain, kind), rows.to_arrow()
                    if path not in writers:
                        writer = ParquetWriter(path, table.schema, compression="lz4", use_dictionary=False)
                        writers[path] = stack.enter_context(writer)
                    writers[path].write_table(table)
    (out / "counts.json").write_text(counts.model_dump_json())


def read_rows(slates: Path, domain: Domain, kind: Rows) -> pl.DataFrame:
    path = _rows_path(slates, domain, kind)
    return pl.read_parquet(path, glob=False) if path.exists() else pl.DataFrame()


def read_counts(slates: Path) -> SlateCounts:
    return SlateCounts.model_validate_json((slates / "counts.json").read_bytes())


def _checkpoint_spans(extract: Extract) -> list[tuple[date, date]]:
    """The days that each checkpoint scores: from its cutoff to the next. The paper's lone checkpoint scores all."""
    windows = extract.windows
    later = [day for day in extract.classifier_cutoffs[1:] if day < windows.test_start]
    return list(pairwise([windows.train_start, *later, windows.test_start]))


def _sessions(extract: Extract, rng: np.random.Generator) -> pl.DataFrame:
    """The purchase sessions of both windows, thinned at random where a domain has more than its cap."""
    windows, settings = extract.windows, extract.config.ranker
    sessions = between(purchase_sessions(extract.logs), windows.train_start, windows.test_start)
    in_training = pl.col("day") < windows.validation_start.toordinal()
    cap = pl.when(in_training).then(settings.max_train_sessions).otherwise(settings.max_validation_sessions)
    return (
        sessions.with_columns(draw=rng.random(len(sessions)))
        .filter(pl.col("domain").is_in([DOMAINS.index(domain) for domain in windows.domains]))
        .filter(pl.col("draw").rank().over("domain", in_training) <= cap)
    )


def _rows(
    extract: Extract, logged: LoggedBatch, logits: np.ndarray, features: list[str], rng: np.random.Generator
) -> Iterator[tuple[Rows, pl.DataFrame]]:
    in_training = logged.market.day < extract.windows.validation_start
    yield "train" if in_training else "refit", training_rows(logged, logits, features, extract.config.ranker, rng)
    if not in_training:
        yield "validation", validation_rows(logged, logits, features)


def _rows_path(slates: Path, domain: Domain, kind: Rows) -> Path:
    return slates / f"{domain}-{kind}.parquet"

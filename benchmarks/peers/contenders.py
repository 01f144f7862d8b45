"""RecTools' models as contenders, and the settings that each may choose from on the tuning window."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.peers.environment import run_job
from benchmarks.quality.entries import Entry, popularity
from benchmarks.quality.window import Window, window_of
from uvr_core.sequences.ragged import offsets_of, owners

Settings = dict[str, Any]

_NETWORK = {"n_factors": 64, "n_heads": 2, "batch_size": 64, "stops": [5, 10, 20, 30]}
_NETWORKS = [
    _NETWORK | {"n_blocks": 2, "dropout_rate": 0.2, "lr": 0.002},
    _NETWORK | {"n_blocks": 1, "dropout_rate": 0.2, "lr": 0.005},
    _NETWORK | {"n_blocks": 1, "dropout_rate": 0.5, "lr": 0.005},
]
_TREES = {"negatives": 30, "learning_rate": 0.1, "stops": [25, 50, 100, 200]}

# A run is judged at each of its `stops`, so every model has twelve trials.
GRIDS: dict[str, list[Settings]] = {
    "sasrec": _NETWORKS,
    # HSTU scores by cosine, which needs a temperature.
    "hstu": [network | {"lightning_module_kwargs": {"logits_t": 0.05}} for network in _NETWORKS],
    "two-stage": [
        _TREES | {"loss_function": "YetiRank", "depth": 6},
        _TREES | {"loss_function": "YetiRank", "depth": 3},
        _TREES | {"loss_function": "PairLogit", "depth": 4},
    ],
}


def sequence_entries(model: str, settings: Settings, window: Window, seed: int, cache: Path) -> list[Entry]:
    """One for each stop. A session that the model cannot answer, such as a user's first, gets popularity."""
    scores, seconds = run_job(model, settings, seed, _sequence_inputs(window), cache)
    answered = np.bincount(window.session, ~np.isnan(scores[0]))[window.session] > 0
    return _entries(np.where(answered, scores, popularity(window).scores), seconds, settings)


def two_stage_entries(sasrec: Settings, settings: Settings, window: Window, seed: int, cache: Path) -> list[Entry]:
    """The reranker learns from the window before, which a SASRec that had not seen those days has scored."""
    earlier = window_of(window.data_set, window.back + 1)
    inputs, first_stage_seconds = {"train_purchased": earlier.purchased}, 0.0
    for name, part in {"train": earlier, "test": window}.items():
        scores, seconds = run_job("sasrec", sasrec, seed, _sequence_inputs(part), cache)
        first_stage_seconds += seconds[-1]
        inputs |= {
            f"{name}_session": part.session,
            f"{name}_store": part.store,
            f"{name}_sasrec": scores[-1],
            f"{name}_popularity": popularity(part).scores.astype(np.float32),
            f"{name}_km": part.measure(lambda candidates: candidates.km).astype(np.float32),
        }
    scores, seconds = run_job("reranker", settings, seed, inputs, cache)
    return _entries(scores, first_stage_seconds + seconds, settings)


def _entries(scores: np.ndarray, seconds: np.ndarray, settings: Settings) -> list[Entry]:
    stops = zip(scores, seconds.tolist(), settings["stops"], strict=True)
    return [Entry(values, spent, settings=settings | {"stops": [stop]}) for values, spent, stop in stops]


def _sequence_inputs(window: Window) -> dict[str, np.ndarray]:
    orders = window.earlier_orders
    stores = window.logs.stores.unique("store", keep="first", maintain_order=True)
    tags = stores.select("store", tag=pl.concat_list(pl.col("tags").fill_null([]), "product_line"))
    tags = tags.explode("tag").drop_nulls().unique(maintain_order=True)
    return {
        **{f"order_{column}": orders[column].to_numpy() for column in ("user", "store", "time")},
        "tagged_store": tags["store"].to_numpy(),
        "tag": tags["tag"].rank("dense").to_numpy(),
        "past_session": owners(offsets_of(window.each(lambda logged: np.diff(logged.batch.purchase_offsets)))),
        "past_store": window.each(lambda logged: logged.batch.purchases.store),
        "past_time": window.each(lambda logged: logged.batch.purchases.time),
        "session_time": window.sessions["time"].to_numpy(),
        "session": window.session,
        "store": window.store,
    }

"""Logged sessions as collection requests."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np
import polars as pl

from uvr_core.config import Config
from uvr_core.data.digest import stable_key
from uvr_core.data.histories import Histories
from uvr_core.data.logs import Logs
from uvr_core.data.sessions import all_sessions
from uvr_core.features.catalogue import catalogue_at
from uvr_core.features.replay import LoggedBatch, Replay
from uvr_core.sequences.ragged import offsets_of
from uvr_core.two_tower.aboutness import Aboutness
from uvr_core.two_tower.lexicon import Lexicon
from uvr_core.two_tower.tags import CollectionBatch, Members


def collection_sessions(logs: Logs, config: Config, lexicon: Lexicon) -> pl.DataFrame:
    """Those of `all_sessions` that have a `tag`, with a `type` that means something only where there is a purchase.

    Where no session was logged with a tag, each purchase gets one of its store's, drawn by its id and the seed. Few
    of a burger chain's orders are for its ice cream, so a side tag is drawn less often than the others.
    """
    sessions = all_sessions(logs)
    user, store, time = (sessions[name].to_numpy() for name in ("user", "purchased", "time"))
    sessions = sessions.with_columns(type=Histories(logs).purchase_types(user, np.maximum(store, 0), time))
    if logs.manifest.has_slates and logs.sessions["tag"].is_not_null().any():
        return sessions.with_columns(logs.sessions["tag"]).drop_nulls("tag")
    # A market knows a store's last state from before midnight or, for want of one, its first.
    states = logs.stores.select(
        "tags",
        purchased="store",
        since=pl.when(pl.col("store").is_first_distinct()).then(-(2**62)).otherwise("valid_from"),
        limits=_draw_limits(logs, config, lexicon),
    )
    draw = draws(sessions["session_id"], f"tag {config.seed}") * pl.col("limits").list.last()
    drawn = (pl.col("limits") - draw).list.eval(pl.element() <= 0).list.sum()
    return (
        sessions.with_columns(since=logs.clock.midnights_before(time) - 1)
        .join_asof(states, on="since", by="purchased", check_sortedness=False)
        .select(*sessions.columns, tag=pl.col("tags").list.get(drawn, null_on_oob=True))
        .drop_nulls("tag")
    )


def _draw_limits(logs: Logs, config: Config, lexicon: Lexicon) -> pl.Series:
    """For each state of a store, the running total of its tags' weights."""
    catalogue = catalogue_at(logs, logs.clock.midnight(logs.manifest.as_of), config.delivery_radius_km)
    weights = dict.fromkeys(Aboutness(catalogue, lexicon).side_tags(), config.collections.side_tag_weight)
    states = logs.stores.select("store", "tags").iter_rows()
    limits = [list(accumulate(weights.get((store, tag), 1.0) for tag in tags or ())) for store, tags in states]
    return pl.Series(limits, dtype=pl.List(pl.Float64))


def draws(ids: pl.Series, purpose: str) -> pl.Expr:
    """For each id, a number from 0 to 1 that is the same in every run, whatever other ids there are."""
    return pl.lit(np.array([stable_key(f"{purpose} {id}") % 2**32 for id in ids]) / 2**32)


def collection_batches(replay: Replay, sessions: pl.DataFrame, description: str) -> Iterator[LoggedBatch]:
    """Each slate is cut down to the stores with its session's tag, as in serving. Its batch is a CollectionBatch."""
    market = None
    for logged in replay.batches(sessions, description):
        if logged.market is not market:
            market, members = logged.market, Members(logged.market.catalogue)
        batch, tags = logged.batch, logged.sessions["tag"]
        kept = members.finder(tags)(batch.session, batch.store) >= 0
        collection = replace(
            CollectionBatch.of(batch, tags),
            store=batch.store[kept],
            slate_offsets=offsets_of(np.bincount(batch.session[kept], minlength=len(batch))),
            slate_columns={name: values[kept] for name, values in batch.slate_columns.items()},
        )
        yield replace(logged, batch=collection, slates=None if logged.slates is None else logged.slates.filter(kept))

"""The ground truth of a simulation's logged sessions: the oracle, and what users would do with any other order."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from uvr_core.errors import DataError
from uvr_core.simulator.choice import Wishes, best_first, chance_as_shown, places, react
from uvr_core.simulator.folder import CountryFolder

_KEYS = ["session_id", "store_id"]


def oracle_scores(data: str, country: str, as_shown: bool = False, sessions: list[str] | None = None) -> pl.DataFrame:
    """`session_id, store_id, score` for the candidates of `sessions`, or of all logged sessions.

    The score is the true chance of being the user's first choice, were the whole slate seen. With `as_shown` it is
    that chance at the production ranks, which bounds the MRR of any scorer on the logs but is no ranker to serve.
    """
    score = pl.col("oracle_as_shown" if as_shown else "oracle").alias("score")
    return pl.concat(part.select(*_KEYS, score) for part in _parts(data, country, sessions))


def replay(data: str, country: str, scores: pl.DataFrame, seed: int = 0) -> pl.DataFrame:
    """Shows logged sessions to their users again, ranked by `scores` (`session_id, store_id, score`).

    Each candidate gets its `rank`, its exact `chance` of being the first choice, and a draw of `impressed, clicked,
    added_to_basket, purchased`. Ties fall in random order. The same sessions and seed give every ranker the same luck.
    Users arrive with their logged histories: a replayed purchase changes no later session.
    """
    rng = np.random.default_rng(seed)
    sessions = scores["session_id"].unique().to_list()
    parts = [part.join(scores.select(*_KEYS, "score"), _KEYS, "left") for part in _parts(data, country, sessions)]
    if not sessions or sum(map(len, parts)) != len(scores) or not all(map(_is_scored, parts)):
        raise DataError("A replay needs one finite score for each candidate of some logged sessions, and no others.")
    return pl.concat(_replayed(part.sort(_KEYS), rng) for part in parts if len(part))


def _is_scored(rows: pl.DataFrame) -> bool:
    return bool(np.isfinite(rows["score"].to_numpy()).all()) and not rows.select(_KEYS).is_duplicated().any()


def _replayed(rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    session = rows["session_id"].rle_id().to_numpy()
    # Columns are dealt at random, so that ties favour no store.
    column = np.lexsort((rng.random(len(rows)), session)) - np.searchsorted(session, session)
    cells = session, column

    def matrix(name: str) -> np.ndarray:
        values = np.zeros((session.max() + 1, column.max() + 1))
        values[cells] = rows[name].to_numpy()
        return values

    wishes = Wishes(matrix("appeal"), matrix("sought"), matrix("patience")[:, 0])
    order = best_first(matrix("score"), wishes.appeal > 0)
    outcome = {"rank": places(order) + 1, "chance": chance_as_shown(wishes, order), **vars(react(wishes, order, rng))}
    return rows.select(_KEYS).with_columns(**{name: values[cells] for name, values in outcome.items()})


def _parts(data: str, country: str, sessions: list[str] | None) -> Iterator[pl.DataFrame]:
    """The truth, a file at a time. No session spans two."""
    folder = CountryFolder(data, country)
    paths = sorted(path for path in folder.fs.find(f"{folder.root}/truth") if path.endswith(".parquet"))
    if not paths:
        raise DataError(f"{folder.name} has no truth/ folder. Only data from `uvr simulate` has an oracle.")
    for path in paths:
        part = pl.read_parquet(folder.fs.cat_file(path))
        yield part if sessions is None else part.filter(pl.col("session_id").is_in(sessions))

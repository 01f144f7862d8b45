"""Mean reciprocal rank and its uncertainty.

A frame of ranks has a row for each session: `user`, `type`, and for each scorer a column of reciprocal ranks
under its name and one among untried stores under `<name>_untried`.
"""

import numpy as np
import polars as pl

from uvr_core.evaluation.results import SEGMENTS, Change, Estimate
from uvr_core.terms import NEW, PURCHASE_TYPES

RESAMPLES = 1000


def reciprocal_ranks(
    scores: np.ndarray, session: np.ndarray, purchased: np.ndarray, sessions: int, competes: np.ndarray | bool = True
) -> np.ndarray:
    """For each session, one over its purchase's rank, or NaN without one. Ties take the mean rank, NaN the last."""
    scores = np.where(np.isnan(scores), -np.inf, scores)
    own = np.full(sessions, np.nan)
    own[session[purchased]] = scores[purchased]
    ahead = (scores > own[session]) + (scores == own[session]) / 2
    rank = 1 + np.bincount(session, ahead * (competes & ~purchased), sessions)
    return np.where(np.isnan(own), np.nan, 1 / rank)


def estimates(ranks: pl.DataFrame, scorer: str) -> dict[str, Estimate]:
    """By segment, over the sessions that the scorer ranked."""
    found = {}
    for segment in SEGMENTS:
        count, total = _user_totals(ranks, segment, scorer).T
        if len(count):
            mrr, users = total.sum() / count.sum(), len(count)
            # One user's sessions are alike, so users are the independent units. With one, nothing is known.
            variance = np.square(total - mrr * count).sum() * users / (users - 1) if users > 1 else np.inf
            margin = 2 * np.sqrt(variance) / count.sum()
            found[segment] = Estimate(
                mrr=mrr, low=max(mrr - margin, 0), high=min(mrr + margin, 1), sessions=int(count.sum())
            )
    return found


def changes(ranks: pl.DataFrame, scorer: str, reference: str) -> dict[str, Change]:
    """By segment, the scorer's MRR relative to the reference's on the sessions that both ranked, resampling users."""
    rng, found = np.random.default_rng(0), {}
    for segment in SEGMENTS:
        totals = _user_totals(ranks, segment, scorer, reference)
        users, (count, own, other) = len(totals), totals.sum(axis=0)
        if other:
            draws = (np.bincount(rng.integers(users, size=users), minlength=users) for _ in range(RESAMPLES))
            _, own_drawn, other_drawn = np.array([times @ totals for times in draws]).T
            defined = other_drawn > 0  # unlike MRR, the recall of a few users can be zero
            low, high = np.quantile(own_drawn[defined] / other_drawn[defined] - 1, [0.025, 0.975])
            found[segment] = Change(relative=own / other - 1, low=low, high=high, sessions=int(count))
    return found


def _user_totals(ranks: pl.DataFrame, segment: str, *scorers: str) -> np.ndarray:
    """A row for each user: their sessions in the segment, then each scorer's summed reciprocal rank."""
    columns = [f"{scorer}_untried" if segment == "untried" else scorer for scorer in scorers]
    if segment != "all":
        ranks = ranks.filter(pl.col("type") == (NEW if segment == "untried" else PURCHASE_TYPES.index(segment)))
    totals = ranks.drop_nulls(columns).group_by("user").agg(pl.len(), pl.col(columns).sum()).sort("user")
    return totals.drop("user").to_numpy().astype(np.float64)

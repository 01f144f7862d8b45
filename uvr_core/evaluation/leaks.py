"""Finds a team's own feature that knows how its session ended.

Strength is no sign of that: a production model's score is strong too. But what is known beforehand mostly agrees with
the reference scorers, and is unsure where they are wrong. A leak is as good on the purchases that none of them foresaw.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import polars as pl

from uvr_core.features.candidates import Candidates
from uvr_core.features.matrix import SLATE_PREFIX, STORE_PREFIX, feature_matrix
from uvr_core.features.replay import LoggedBatch

MAX_ROWS = 1_000_000  # past this, every other session is dropped
MIN_CASES = 15
CERTAIN = 0.95
# By outcome, how sure some values must be, and of what share of the unlikely cases: past the simulator's true chances.
# A session's second purchase counts as none, so even a plain leak is not always right about purchases.
GIVEAWAYS = {"purchased": (0.88, 1 / 5), "clicked": (CERTAIN, 1 / 4)}
# An honest feature would have to multiply the odds of a purchase by 2.6 for each standard deviation, all on its own.
MAX_UPSETS = 0.75


class LeakCheck:
    """Takes batches of test sessions, then names the features that leak."""

    def __init__(self, features: Sequence[str]) -> None:
        self._names = [name for name in features if name.startswith((STORE_PREFIX, SLATE_PREFIX))]
        self._parts: list[pl.DataFrame] = []
        self._sessions, self._stride = 0, 1

    def add(self, logged: LoggedBatch, candidates: Candidates, references: Collection[np.ndarray]) -> None:
        """`references` are scores that owe nothing to the session's outcome."""
        if not self._names:
            return
        number = self._sessions + candidates.session.astype(np.int64)
        self._sessions += len(logged.batch)
        kept = np.flatnonzero(logged.in_slate[candidates.session] & (number % self._stride == 0))
        rows = pl.from_numpy(feature_matrix(candidates, self._names)[kept], self._names, orient="row")
        rows = rows.with_columns(session=number[kept], purchased=logged.purchased[kept])
        if logged.slates is not None:
            rows = rows.hstack(logged.slates.select("clicked", "impressed")[kept])
        self._parts.append(with_expectations(rows, [scores[kept] for scores in references]))
        while sum(map(len, self._parts)) > MAX_ROWS:
            self._stride *= 2
            self._parts = [pl.concat(self._parts).filter(pl.col("session") % self._stride == 0)]

    def blocks(self, trusted: Collection[str]) -> list[str]:
        if not self._parts:
            return []
        rows = pl.concat(self._parts)
        return [
            f"{name} seems to leak the outcome: {sign}. Remove or repair it, "
            "or list it in `gate.trusted_features` if it is known before ranking"
            for name in self._names
            if name not in trusted and (sign := next(signs(rows, name), None))
        ]


def with_expectations(rows: pl.DataFrame, references: Sequence[np.ndarray]) -> pl.DataFrame:
    """Marks each `underdog`, which no reference put first, and each `rival`, which none put under the purchase."""
    scores = [pl.col(f"_{number}") for number in range(len(references))]
    scored = rows.select("session", "purchased").with_columns(
        pl.Series(f"_{number}", values).fill_nan(-np.inf) for number, values in enumerate(references)
    )
    first = ((pl.int_range(pl.len()) == score.arg_max()).over("session") for score in scores)
    ahead = (score >= score.filter("purchased").first().over("session") for score in scores)
    return rows.hstack(scored.select(underdog=~pl.any_horizontal(first), rival=pl.all_horizontal(ahead)))


def signs(rows: pl.DataFrame, name: str) -> Iterator[str]:
    """What gives the feature away, the plainest first."""
    underdogs = rows.filter("underdog")
    for outcome in GIVEAWAYS:
        if outcome in rows.columns:
            yield from _certain_values(underdogs[name].to_numpy(), underdogs[outcome].to_numpy(), outcome)
    if "impressed" in rows.columns:
        yield from _filled_when_seen(rows[name].is_not_nan().to_numpy(), rows["impressed"].to_numpy())
    yield from _foreseen_upsets(rows, name)


def _certain_values(values: np.ndarray, happened: np.ndarray, outcome: str) -> Iterator[str]:
    """Values that all but settle an unlikely store's fate. This finds a leak in a part of the sessions too."""
    if 2 * happened.sum() > len(happened):  # as where only the clicked stores were logged
        return
    empty = np.isnan(values)
    regions = [
        (label, happened[rows].sum(keepdims=True), rows.sum(keepdims=True))
        for label, rows in (("empty", empty), ("filled", ~empty))
    ]
    for label, signed in (("high", -values[~empty]), ("low", values[~empty])):
        hits, everything = np.sort(signed[happened[~empty]]), np.sort(signed)
        regions.append((label, hits.searchsorted(hits, "right"), everything.searchsorted(hits, "right")))
    sure, share = GIVEAWAYS[outcome]
    enough = max(MIN_CASES, share * happened.sum())
    for label, hit, total in regions:
        if len(found := np.flatnonzero((hit >= enough) & (hit >= sure * total))):
            yield f"of {total[found[-1]]:,} unlikely stores for which it is {label}, {hit[found[-1]]:,} were {outcome}"


def _filled_when_seen(filled: np.ndarray, impressed: np.ndarray) -> Iterator[str]:
    """How far the user scrolled is an outcome too, and the purchase is always among what they saw."""
    seen, unseen = filled[impressed], filled[~impressed]
    if min(len(seen), len(unseen)) >= MIN_CASES and min(seen.mean(), 1 - unseen.mean()) >= CERTAIN:
        yield f"it is filled for {seen.mean():.0%} of the impressed stores and {unseen.mean():.0%} of the others"


def _foreseen_upsets(rows: pl.DataFrame, name: str) -> Iterator[str]:
    """How often the feature alone puts the purchase before another store, rivals and all. This finds a noisy leak."""
    passed_over = ~pl.col("clicked" if "clicked" in rows.columns else "purchased") & ~pl.col("purchased")
    # Trees can set empty values apart, so they are tried at both ends.
    for empty in (-np.inf, np.inf) if rows[name].is_nan().any() else (0.0,):
        value = pl.col(name).fill_nan(empty)
        own = value.filter("purchased").first().over("session")
        duels = rows.with_columns(won=(own > value) + (own == value) / 2)
        duels = duels.filter((pl.col("won") != 0.5).any().over("session"), passed_over)
        overall, upsets = (
            part.group_by("session").agg(pl.mean("won"))["won"].to_numpy() for part in (duels, duels.filter("rival"))
        )
        if len(upsets) >= MIN_CASES:
            # The direction comes from all stores: an honest score loses the upsets, which is no skill in reverse.
            upsets = upsets if overall.mean() >= 0.5 else 1 - upsets
            if upsets.mean() - 2 * upsets.std(ddof=1) / np.sqrt(len(upsets)) > MAX_UPSETS:
                yield (
                    f"alone, it puts the purchase before {upsets.mean():.0%} of the stores "
                    f"that looked likelier, in {len(upsets):,} sessions"
                )

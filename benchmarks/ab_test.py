"""Simulated A/B tests: half of the users get the production ranker, and half another.

Conversion is the share of sessions with an order. Merchant Trial Rate is the share with a user's first order from a
store. Sessions are replayed with their logged histories, so effects that build up over weeks are not measured.
"""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.cells import Cell, Results, Row, code_key, digest
from benchmarks.markdown import table
from benchmarks.quality.data_sets import PERIODS, DataSet
from benchmarks.quality.suite import Quality
from benchmarks.quality.window import Window, window_of
from uvr_core.simulator.truth import replay

CONTROL = "production"
# The control against itself is the A/A test.
TREATMENTS = (
    *(CONTROL, "benchmark-b", "decayed-reorders", "paper"),
    *("default", "no-logit", "trial-weight-3.5", "position-corrected", "oracle", "oracle-as-shown"),
)
METRICS = {"trials": "Merchant Trial Rate", "conversions": "conversion"}
SPLITS = 1000
_Z = 1.96


class AbTests:
    def __init__(self, results: Results, quality: Quality) -> None:
        self._results, code = results, code_key("benchmarks/ab_test.py")
        self._by_set: dict[str, list[Cell]] = {}
        for data_set in [data_set for data_set in quality.data_sets if data_set.simulated]:
            first_seed = {row: quality.runs["quality", data_set.name, row][0] for row in TREATMENTS}
            self._by_set[data_set.name] = [
                Cell(
                    f"ab/{data_set.name}/{row}",
                    digest(code, cell.key),
                    partial(self._run, data_set, first_seed[CONTROL], cell),
                    cell.suite,
                )
                for row, cell in first_seed.items()
            ]
        self.cells = [cell for cells in self._by_set.values() for cell in cells]

    def sections(self) -> list[str]:
        sections = []
        for name, cells in self._by_set.items():
            records = {cell.name.rpartition("/")[2]: self._results.record(cell) for cell in cells}
            rows = [_shown(row, result) for row, record in records.items() if record for result in record["rows"]]
            note = (
                "`exact` is the effect on the expected first choices of all users. `significant` counts other splits."
            )
            sections.append(table(f"A/B tests against production on {name} (simulated)", rows, note))
        return sections

    def _run(self, data_set: DataSet, control: Cell, treatment: Cell, _folder: Path) -> list[Row]:
        window, arms, mrr = window_of(data_set, PERIODS["quality"]), [], []
        # Each arm has luck of its own, as different people would.
        for luck, cell in enumerate([control, treatment]):
            mrr.append(self._results.need(cell)["rows"][0]["mrr"])
            arms.append(user_outcomes(window, np.load(self._results.folder(cell) / "scores.npy"), luck))
        offline = {"trials": "new", "conversions": "all"}
        return [
            experiment(arms[0], arms[1], metric) | {"mrr_lift": mrr[1][segment]["mrr"] / mrr[0][segment]["mrr"] - 1}
            for metric, segment in offline.items()
        ]


def user_outcomes(window: Window, scores: np.ndarray, luck: int) -> pl.DataFrame:
    """By user, what this ranking would bring: `sessions`, each of METRICS as drawn, and as `expected_<metric>`."""
    data_set = window.data_set
    shown = window.aligned(replay(data_set.data, data_set.country, window.ids.with_columns(score=scores), luck))
    purchased, chance, untried = pl.col("purchased"), pl.col("chance"), ~pl.col("known")
    sessions = (
        shown.with_columns(user=window.sessions["user"].gather(window.session), known=window.known)
        .group_by("user", "session_id")
        .agg(
            sessions=1,
            conversions=purchased.any(),
            trials=(purchased & untried).any(),
            expected_conversions=chance.sum(),
            expected_trials=(chance * untried).sum(),
        )
    )
    return sessions.drop("session_id").group_by("user").sum().sort("user")


def experiment(control: pl.DataFrame, treatment: pl.DataFrame, metric: str) -> Row:
    """One 50:50 split of the users, and how often other splits find an effect. Both frames hold the same users."""
    rng, sessions = np.random.default_rng(0), control["sessions"].to_numpy()
    before, after = control[metric].to_numpy(), treatment[metric].to_numpy()
    splits = (rng.permutation(len(sessions)) % 2 == 1 for _ in range(SPLITS + 1))
    first, *others = (
        lift(before[~treated], sessions[~treated], after[treated], sessions[treated]) for treated in splits
    )
    return first | {
        "metric": metric,
        "users": len(sessions),
        "exact": float(treatment[f"expected_{metric}"].sum()) / float(control[f"expected_{metric}"].sum()) - 1,
        "significant": float(np.mean([other["low"] > 0 or other["high"] < 0 for other in others])),
    }


def lift(events_a: np.ndarray, sessions_a: np.ndarray, events_b: np.ndarray, sessions_b: np.ndarray) -> Row:
    """B's rate relative to A's, with a 95% interval by the delta method. The arrays have a value for each user."""
    rates, variance = [], 0.0
    for events, sessions in ((events_a, sessions_a), (events_b, sessions_b)):
        rates.append(float(events.sum() / sessions.sum()))
        variance += np.square(events - rates[-1] * sessions).sum() / float(events.sum()) ** 2
    ratio, margin = rates[1] / rates[0], float(np.exp(_Z * np.sqrt(variance)))
    return {"a": rates[0], "b": rates[1], "lift": ratio - 1, "low": ratio / margin - 1, "high": ratio * margin - 1}


def _shown(row: str, result: Row) -> Row:
    return {
        "B": f"{row} (A/A)" if row == CONTROL else row,
        "metric": METRICS[result["metric"]],
        "rate in A": f"{result['a']:.1%}",
        "rate in B": f"{result['b']:.1%}",
        "lift": "{lift:+.1%} ({low:+.1%} to {high:+.1%})".format(**result),
        "exact": f"{result['exact']:+.1%}",
        "significant": f"{result['significant']:.1%}",
        "offline MRR": f"{result['mrr_lift']:+.1%} ({'new' if result['metric'] == 'trials' else 'all'})",
    }

"""The cells of the quality benchmark.

quality/<set>/<row>/<seed>   a contender on the reporting window
tuning/<set>/<row>/<seed>    the same on the tuning window, run only when named
search/<set>/<peer>/<n>      the trials of a peer's nth settings, on the tuning window
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.cells import Cell, Results, Row, Suite, code_key, digest
from benchmarks.peers.contenders import GRIDS, Settings, sequence_entries, two_stage_entries
from benchmarks.quality import entries, recipes
from benchmarks.quality.data_sets import PERIODS, DataSet, data_sets
from benchmarks.quality.entries import Entry
from benchmarks.quality.window import Window, window_of
from uvr_core.evaluation.metrics import estimates
from uvr_core.terms import DOMAINS

SEEDS = 3
HISTORIES = (1, 2, 4, 8, 16, 32, 64)
EPOCHS = (1, 2, 4, 8)
_SHORT_SETS = ("OMN", "USA", "demo")
_FULL_SETS = ("OMN", "USA", "medium")


@dataclass(frozen=True)
class Contender:
    enter: Callable[[Window, int], Entry]  # given the seed
    seeds: int = 1
    short: bool = False  # whether its first seed is in the short suite


class Quality:
    def __init__(self, results: Results, real: Path) -> None:
        self._results = results
        self.data_sets = data_sets(real, results.root / "simulations")
        self._code = code_key(
            "uvr_core/**/*.py",
            "benchmarks/quality/*.py",
            "benchmarks/peers/*.*",
            without=("uvr_core/serving/*", "benchmarks/quality/tables.py"),
        )
        self.searches: dict[tuple[str, str], list[Cell]] = {}  # by set and peer
        self.runs: dict[tuple[str, str, str], list[Cell]] = {}  # by period, set and row: a cell for each seed
        self.cells: list[Cell] = []
        for data_set in self.data_sets:
            self._add_searches(data_set)
            for period in PERIODS:
                self._add_runs(period, data_set)

    def chosen(self, data_set: DataSet, peer: str) -> Settings:
        """The peer's trial with the best overall MRR on the tuning window."""
        trials = [row for cell in self.searches[data_set.name, peer] for row in self._results.need(cell)["rows"]]
        return max(trials, key=lambda trial: trial["mrr"]["all"]["mrr"])["settings"]

    def _contenders(self, data_set: DataSet) -> dict[str, Contender]:
        def fixed(enter: Callable[[Window], Entry]) -> Contender:
            return Contender(lambda window, _seed: enter(window), short=True)

        def uvr(settings: Settings, seeds: int = SEEDS, short: bool = False) -> Contender:
            return Contender(partial(recipes.retrained, settings), seeds, short)

        paper_seeds = 1 if data_set.name == "medium" else SEEDS
        contenders = {
            "popularity": fixed(entries.popularity),
            "benchmark-b": fixed(entries.benchmark_b),
            "decayed-reorders": fixed(entries.decayed_reorders),
            "production": fixed(entries.production),
            **{f"rectools-{peer}": Contender(partial(self._tuned, peer), SEEDS) for peer in GRIDS},
            **{recipe: uvr({"recipe": recipe}, paper_seeds) for recipe in ("paper-v1", "paper-v2", "paper")},
            "default": uvr({}, short=True),
            "no-logit": uvr({"ranker": {"logit": "none"}}),
            # The weight that spends the default's lead on reorders, on the tuning window of the simulator's seed 0.
            "trial-weight-3.5": uvr({"ranker": {"trial_weight": 3.5}}, 1),
            "position-corrected": uvr({"ranker": {"position_correction": 0.5}}, 1),
            "impressed-rows": uvr({"ranker": {"training_rows": "impressed"}}, 1),
            "siloed": Contender(recipes.siloed, SEEDS),
            **{
                f"history-{n}": uvr({"classifier": {"history": n, "history_stride": max(n // 2, 1)}}, 1)
                for n in HISTORIES
            },
            **{f"classifier-{n}": Contender(partial(recipes.classifier_alone, n)) for n in EPOCHS},
            "oracle": fixed(entries.oracle),
            "oracle-as-shown": fixed(partial(entries.oracle, as_shown=True)),
        }
        with_slates = ["production", "position-corrected", "impressed-rows", "oracle", "oracle-as-shown"]
        absent = [] if data_set.simulated else with_slates
        absent += ["siloed"] if data_set.name == "OMN" else []  # it has one domain
        return {row: contender for row, contender in contenders.items() if row not in absent}

    def _add_runs(self, period: str, data_set: DataSet) -> None:
        for row, contender in self._contenders(data_set).items():
            cells = self.runs[period, data_set.name, row] = []
            for seed in range(contender.seeds):
                reported = period == "quality"
                short = reported and contender.short and not seed and data_set.name in _SHORT_SETS
                suite: Suite = "short" if short else "full" if reported and data_set.name in _FULL_SETS else "by name"
                run = partial(_judge, contender, data_set, PERIODS[period], seed)
                cells.append(
                    Cell(f"{period}/{data_set.name}/{row}/{seed}", digest(self._code, data_set.key), run, suite)
                )
            self.cells += cells

    def _add_searches(self, data_set: DataSet) -> None:
        key = digest(self._code, data_set.key)
        suite: Suite = "full" if data_set.name in _FULL_SETS else "by name"
        for peer, grid in GRIDS.items():
            self.searches[data_set.name, peer] = [
                Cell(
                    f"search/{data_set.name}/{peer}/{number}",
                    key,
                    partial(self._search, peer, settings, data_set),
                    suite,
                )
                for number, settings in enumerate(grid)
            ]
            self.cells += self.searches[data_set.name, peer]

    def _search(self, peer: str, settings: Settings, data_set: DataSet, _folder: Path) -> list[Row]:
        window = window_of(data_set, PERIODS["tuning"])
        trials = self._peer_entries(peer, settings, window, 0)
        return [_row(trial, window.ranks({"ranker": trial.scores})) for trial in trials]

    def _tuned(self, peer: str, window: Window, seed: int) -> Entry:
        return self._peer_entries(peer, self.chosen(window.data_set, peer), window, seed)[0]

    def _peer_entries(self, peer: str, settings: Settings, window: Window, seed: int) -> list[Entry]:
        cache = self._results.root / "peers"
        if peer == "two-stage":
            return two_stage_entries(self.chosen(window.data_set, "sasrec"), settings, window, seed, cache)
        return sequence_entries(peer, settings, window, seed, cache)


def _judge(contender: Contender, data_set: DataSet, back: int, seed: int, folder: Path) -> list[Row]:
    """Keeps the ranks for paired comparisons, and a simulation's scores for the A/B test."""
    window = window_of(data_set, back)
    entry = contender.enter(window, seed)
    ranks = window.ranks({"ranker": entry.scores} | ({} if entry.logits is None else {"classifier": entry.logits}))
    ranks = ranks.filter(pl.col("domain").is_in([DOMAINS.index(domain) for domain in entry.domains]))
    ranks.write_parquet(folder / "ranks.parquet")
    if data_set.simulated:
        np.save(folder / "scores.npy", entry.scores)
    return [_row(entry, ranks)]


def _row(entry: Entry, ranks: pl.DataFrame) -> Row:
    mrr = {segment: estimate.model_dump() for segment, estimate in estimates(ranks, "ranker").items()}
    return {"mrr": mrr} | {
        name: getattr(entry, name) for name in ("cpu_seconds", "stage_seconds", "domains", "settings")
    }

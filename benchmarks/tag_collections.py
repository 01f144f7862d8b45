"""The ranker for collections against its baselines and ablations, and its latency over HTTP.

    python -m benchmarks.tag_collections [medium] [OMN] [USA] [latency] [--tuning]

The file is not called `collections`, which would hide the standard library's from every script in this folder.
"""

import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks import serving, serving_setup
from benchmarks.cells import ROOT, Row, Skip
from benchmarks.quality.data_sets import DataSet, data_sets
from tests.serving.harness import extracted, promote, trained
from uvr_core.data.sessions import between
from uvr_core.evaluation.judge import ranks_of
from uvr_core.evaluation.metrics import changes
from uvr_core.features.candidates import Candidates
from uvr_core.features.replay import LoggedBatch, Replay
from uvr_core.registry.bundle import Bundle
from uvr_core.scorer import Scorer
from uvr_core.stages import collections
from uvr_core.stages.extract import Extract, extract
from uvr_core.stages.rankers import bundle_folder
from uvr_core.terms import COLLECTIONS, DOMAINS
from uvr_core.two_tower.calibration import Calibrations
from uvr_core.two_tower.judge import LARGE_COLLECTION, measures, popularity_scores
from uvr_core.two_tower.sessions import collection_batches, collection_sessions
from uvr_core.two_tower.trained import Towers

REAL = ROOT.parent / "shared/real"
MODEL = "two towers"
ABLATIONS: dict[str, dict[str, Any]] = {
    "without tag filtering": {"filter_history": False},
    "on orders alone": {"signals": "orders"},
    "towers and distance only": {"pair_features": "distance"},
    "towers and distance only, without tag filtering": {"pair_features": "distance", "filter_history": False},
}
HELD_OUT = 0.25  # of the users, and of the tags
CAMPAIGN = "Campaign"

Scoring = Callable[[LoggedBatch], np.ndarray]


def run(names: Sequence[str] = ("medium", "OMN", "USA", "latency"), back: int = 0) -> list[Row]:
    """`back` is 0 for the reporting windows and 1 for the tuning windows."""
    rows: list[Row] = []
    with serving.own_home() as folder:
        for data_set in (each for each in data_sets(REAL, folder) if each.name in names):
            try:
                rows += Contest(data_set, back, Path(tempfile.mkdtemp(dir=folder))).rows()
            except Skip as reason:
                print(reason, file=sys.stderr)
        if "latency" in names:
            rows += latency(Path(tempfile.mkdtemp(dir=folder)))
    return rows


class Bandit:
    """Thompson sampling, with a Beta posterior of each store's chance in each collection. It learns every midnight."""

    def __init__(self, stores: int) -> None:
        self._counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, stores)))
        self._today: list[LoggedBatch] = []
        self._rng = np.random.default_rng(0)

    def __call__(self, logged: LoggedBatch) -> np.ndarray:
        """Takes batches in order of time."""
        if self._today and self._today[0].market.day < logged.market.day:
            for earlier in self._today:
                for tag, rows in _by_tag(earlier):
                    np.add.at(self._counts[tag], (earlier.purchased[rows].astype(int), earlier.batch.store[rows]), 1)
            self._today.clear()
        self._today.append(logged)
        scores = np.empty(len(logged.purchased))
        for tag, rows in _by_tag(logged):
            misses, orders = self._counts[tag][:, logged.batch.store[rows]]
            # The prior is worth one order, at the collection's mean rate.
            all_misses, all_orders = self._counts[tag].sum(axis=1) + 1
            scores[rows] = self._rng.beta(orders + 1, misses + all_misses / all_orders)
        return scores


def _by_tag(logged: LoggedBatch) -> list[tuple[str, np.ndarray]]:
    tags = logged.sessions["tag"].gather(logged.batch.session).to_frame().with_row_index()
    return [(tag, np.array(rows)) for tag, rows in tags.group_by("tag", maintain_order=True).agg("index").rows()]


class Contest:
    """Every model is trained as the workflow would at the window's start, and then scores the window's collections."""

    def __init__(self, data_set: DataSet, back: int, folder: Path) -> None:
        self.data_set, self.folder = data_set, folder
        (start, end), config = data_set.window(back), data_set.config({})
        self.extract = extract(data_set.data, data_set.country, start, config, folder / "start")
        logs = extract(data_set.data, data_set.country, end, config, folder / "end").logs
        sessions, replay = collection_sessions(logs, config.seed), Replay(logs, "live", config.delivery_radius_km)
        self.user_ids, self.bandit = logs.users["user_id"], Bandit(len(logs.store_domains))
        for logged in collection_batches(replay, between(sessions, self.extract.windows.train_start, start), "Bandit"):
            self.bandit(logged)
        self.batches = list(collection_batches(replay, between(sessions, start, end), "Reading the window"))

    def rows(self) -> Iterator[Row]:
        model, _ = self._fit()
        contenders: dict[str, Scoring] = {
            "popularity": lambda logged: _popularity(logged)["popularity"],
            "district popularity": lambda logged: _popularity(logged)["district popularity"],
            "Thompson sampling": self.bandit,
            "UVR within the collection": self._uvr(),
            MODEL: _scoring(model),
        }
        for name, settings in ABLATIONS.items():
            if "signals" not in settings or self.extract.logs.manifest.has_slates:
                contenders[name] = _scoring(self._fit(**settings)[0])

        tags = sorted(set(collections.sessions_of(self.extract)["tag"]))
        new_tags = np.random.default_rng(0).permutation(tags)[: round(HELD_OUT * len(tags))].tolist()
        tagless, _ = self._fit(held_out_tags=new_tags)
        known = {tag: row for tag, row in tagless.lexicon.tags.items() if tag not in new_tags}
        userless, users_met = self._fit(held_out_users=HELD_OUT)
        held_out = {
            "without their sessions": _scoring(tagless),
            "without their sessions or text": _scoring(replace(tagless, lexicon=replace(tagless.lexicon, tags=known))),
            "without those users": _scoring(userless),
        }
        ranks = pl.concat(self._ranks(logged, contenders | held_out) for logged in self.batches)
        parts = {
            "all": (pl.lit(True), list(contenders)),
            f"over {LARGE_COLLECTION} stores": (pl.col("size") > LARGE_COLLECTION, list(contenders)),
            "held-out tags": (pl.col("tag").is_in(new_tags), ["popularity", MODEL, *list(held_out)[:2]]),
            "other tags": (~pl.col("tag").is_in(new_tags), ["popularity", "without their sessions"]),
            "unseen users": (~pl.col("user_id").is_in(users_met), ["popularity", MODEL, "without those users"]),
        }
        for part, (chosen, names) in parts.items():
            yield from (self._row(part, ranks.filter(chosen), name) for name in names)
        yield from self._calibration(model)

    def _fit(self, **settings: Any) -> tuple[Towers, list[str]]:
        """A model, and the users whom it met."""
        source = Extract(self.extract.folder)
        vars(source)["config"] = self.data_set.config({"collections": settings})
        sessions = collections.training_sessions(source, collections.sessions_of(source))
        fitted = collections.fit(source, sessions)
        assert fitted
        return fitted[0], source.logs.users["user_id"].gather(sessions["user"].unique()).to_list()

    def _uvr(self) -> Scoring:
        scorers = {name: Scorer(bundle) for name, bundle in trained(self.extract, self.folder / "uvr").items()}
        return lambda logged: scorers[DOMAINS[logged.batch.domain[0]]].score(logged.batch, logged.market).ranker

    def _ranks(self, logged: LoggedBatch, contenders: dict[str, Scoring]) -> pl.DataFrame:
        sessions = logged.sessions.select(
            "tag", user_id=self.user_ids.gather(logged.sessions["user"]), size=np.diff(logged.batch.slate_offsets)
        )
        ranks = ranks_of(logged, {name: scoring(logged) for name, scoring in contenders.items()})
        return ranks.hstack(sessions.filter(logged.in_slate))

    def _row(self, part: str, ranks: pl.DataFrame, name: str) -> Row:
        found = measures(ranks, name)
        row = {
            "benchmark": f"collections, {self.data_set.name}",
            "sessions": f"{part} ({len(ranks):,})",
            "scorer": name,
        }
        for metric, values in (("recall", found.recall), ("mrr", found.mrr)):
            row |= {f"{metric}_{kind}": round(values[kind].mrr, 3) for kind in ("all", "new", "rec") if kind in values}
        change = None if name == MODEL else changes(ranks, name, MODEL).get("all")
        return row | {"mrr_vs_towers": change and f"{change.relative:+.1%} ({change.low:+.1%} to {change.high:+.1%})"}

    def _calibration(self, model: Towers) -> Iterator[Row]:
        calibrations, bind = Calibrations(), lru_cache(1)(model.bind)
        for logged in self.batches:
            calibrations.add(logged, bind(logged.market).score(logged.batch, with_chances=True).chances)
        for step, by_segment in calibrations.found().items():
            for segment, found in by_segment.items():
                yield {
                    **{"benchmark": f"collections, {self.data_set.name}, calibration", "step": step, "type": segment},
                    "predicted_over_observed": round(found.predicted / found.observed, 2),
                    "error": round(found.misplaced / found.observed, 2),
                }


def _popularity(logged: LoggedBatch) -> dict[str, np.ndarray]:
    return popularity_scores(Candidates(logged.batch, logged.market, np.empty(0)))


def _scoring(model: Towers) -> Scoring:
    bind = lru_cache(1)(model.bind)
    return lambda logged: bind(logged.market).score(logged.batch).ranker


@dataclass(frozen=True)
class _Campaign(serving_setup.Setup):
    """The serving benchmark's country, with one tag on every store."""

    fields: dict[str, Any]

    def requests(self, candidates: int, size: str = "V3") -> list[dict[str, Any]]:
        return [request | {"tag": CAMPAIGN} | self.fields for request in super().requests(candidates)]


def latency(folder: Path) -> Iterator[Row]:
    """As in the serving benchmark: one core, full histories, and a delivery price for each of 1,500 candidates."""
    settings = serving_setup.set_up(folder).extract.config.model_dump(include={"data"})
    path = folder / "data/FIN/stores.parquet"
    pl.read_parquet(path).with_columns(pl.col("tags").list.concat(pl.lit(CAMPAIGN))).write_parquet(path)
    settings["collections"] = {"enabled": True, "encoder": "sentence-transformers/all-MiniLM-L6-v2"}
    source = extracted(folder / "data", folder / "campaign", settings=settings)
    collections.train_collections(source, folder)
    promote(Bundle.open(bundle_folder(folder, COLLECTIONS)), folder / "champion")
    for case, fields in {"all 1,500 returned": {}, "the best 12 returned": {"limit": 12}}.items():
        bench = serving.Bench(_Campaign(source, {}, fields), folder)
        with serving.pinned(serving.OTHER_CORES), bench.uvr() as client:
            yield {"benchmark": "collections, latency"} | bench.measure(case, client, serving.Load(1500, 50, MODEL))


if __name__ == "__main__":
    asked = [name for name in sys.argv[1:] if name != "--tuning"]
    found = run(*([asked] if asked else []), back=int("--tuning" in sys.argv))
    print(*map(json.dumps, found), sep="\n")

"""The ranker for collections against its baselines and ablations."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.cells import Row
from benchmarks.quality.data_sets import DataSet
from benchmarks.tag_collections.bandit import Bandit
from tests.serving.harness import trained
from uvr_core.data.sessions import between
from uvr_core.evaluation.judge import ranks_of
from uvr_core.evaluation.metrics import changes
from uvr_core.features.candidates import Candidates
from uvr_core.features.replay import LoggedBatch, Replay
from uvr_core.scorer import Scorer
from uvr_core.sequences.ragged import ranks_within
from uvr_core.simulator.truth import oracle_scores
from uvr_core.stages import collections
from uvr_core.stages.extract import Extract, extract
from uvr_core.terms import DOMAINS
from uvr_core.two_tower.calibration import Calibrations
from uvr_core.two_tower.judge import LARGE_COLLECTION, measures, popularity_scores
from uvr_core.two_tower.sessions import collection_batches, collection_sessions
from uvr_core.two_tower.trained import Towers

MODEL = "two towers"
ABLATIONS: dict[str, dict[str, Any]] = {
    "without tag filtering": {"filter_history": False},
    "on orders alone": {"signals": "orders"},
    "towers and distance only": {"pair_features": "distance"},
    "towers and distance only, without tag filtering": {"pair_features": "distance", "filter_history": False},
}
HELD_OUT = 0.25  # of the users, and of the tags
REGULAR_ORDERS = 3

Scoring = Callable[[LoggedBatch], np.ndarray]


class Contest:
    """Every model is trained as the workflow would at the window's start, and then scores the window's collections."""

    def __init__(self, data_set: DataSet, back: int, folder: Path) -> None:
        self.data_set, self.folder = data_set, folder
        (start, end), config = data_set.window(back), data_set.config({})
        self.extract = extract(data_set.data, data_set.country, start, config, folder / "start")
        logs = extract(data_set.data, data_set.country, end, config, folder / "end").logs
        self.lexicon = collections.lexicon_of(self.extract)
        sessions = collection_sessions(logs, config, self.lexicon)
        replay = Replay(logs, "live", config.delivery_radius_km)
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
            "with trial weight 1": _scoring(model, trial_weight=1),
            "without specialist_first": _scoring(model, specialist_first=False),
        }
        for name, settings in ABLATIONS.items():
            if "signals" not in settings or self.extract.logs.manifest.has_slates:
                contenders[name] = _scoring(self._fit(**settings)[0])
        if self.data_set.simulated:
            contenders |= self._on_drawn_tags() | {"oracle": self._oracle()}

        tags = sorted(set(collections.sessions_of(self.extract, self.lexicon)["tag"]))
        new_tags = np.random.default_rng(0).permutation(tags)[: round(HELD_OUT * len(tags))].tolist()
        tagless, _ = self._fit(held_out_tags=new_tags)
        known = {tag: row for tag, row in tagless.lexicon.tags.items() if tag not in new_tags}
        userless, users_met = self._fit(held_out_users=HELD_OUT)
        held_out = {
            "without their sessions": _scoring(tagless),
            "without their sessions or text": _scoring(replace(tagless, lexicon=replace(tagless.lexicon, tags=known))),
            "without those users": _scoring(userless),
        }
        scores = [{name: each(logged) for name, each in (contenders | held_out).items()} for logged in self.batches]
        ranks = pl.concat(map(self._ranks, self.batches, scores))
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
        if self.data_set.simulated:
            yield from self._side_tags(scores, list(contenders))

    def _fit(self, other: Extract | None = None, **settings: Any) -> tuple[Towers, list[str]]:
        """A model, and the users whom it met."""
        source = Extract((other or self.extract).folder)
        vars(source)["config"] = self.data_set.config({"collections": settings})
        sessions = collections.training_sessions(source, collections.sessions_of(source, self.lexicon))
        fitted = collections.fit(source, self.lexicon, sessions)
        assert fitted
        return fitted[0], source.logs.users["user_id"].gather(sessions["user"].unique()).to_list()

    def _on_drawn_tags(self) -> dict[str, Scoring]:
        """Trained as a team without session logs would, and measured on the collections that people did open."""
        country, data = self.data_set.country, self.folder / "orders only"
        (data / country).mkdir(parents=True)
        for table in ("stores.parquet", "orders.parquet"):
            shutil.copy(Path(self.data_set.data, country, table), data / country)
        bare = extract(str(data), country, self.extract.logs.manifest.as_of, self.extract.config, data / "extract")
        plain = {"side_tag_weight": 1, "specialist_first": False}
        return {
            "on drawn tags": _scoring(self._fit(bare)[0]),
            "on evenly drawn tags, without specialist_first": _scoring(self._fit(bare, **plain)[0]),
        }

    def _oracle(self) -> Scoring:
        sessions = pl.concat(logged.sessions["session_id"] for logged in self.batches).to_list()
        truth = oracle_scores(self.data_set.data, self.data_set.country, sessions=sessions)
        keys = ["session_id", "store_id"]
        return lambda logged: _listed(logged).join(truth, keys, "left", maintain_order="left")["score"].to_numpy()

    def _side_tags(self, scores: list[dict[str, np.ndarray]], names: list[str]) -> Iterator[Row]:
        """How often a regular's store comes first in the collection of one of its side tags, despite a specialist."""
        candidates = pl.concat(
            _listed(logged).with_columns(
                **{name: ranks_within(own[name], logged.batch.slate_offsets) == 1 for name in names},
                purchased=logged.purchased,
                orders=Candidates(logged.batch, logged.market, np.empty(0)).orders,
            )
            for logged, own in zip(self.batches, scores, strict=True)
        )
        # The simulator lists a store's main tag first, and a broad collection is no store's main tag.
        specialist = pl.col("tags").list.first() == pl.col("tag")
        haunts = candidates.filter(specialist.any().over("session_id"), ~specialist, pl.col("orders") >= REGULAR_ORDERS)
        sessions = haunts.group_by("session_id").agg(pl.col("purchased", *names).any())
        for name in ["purchased", *names]:
            row = {"benchmark": f"collections, {self.data_set.name}, a regular's store in a side tag's collection"}
            yield row | {"sessions": len(sessions), "is first for": name, "share": round(sessions[name].mean() or 0, 3)}

    def _uvr(self) -> Scoring:
        scorers = {name: Scorer(bundle) for name, bundle in trained(self.extract, self.folder / "uvr").items()}
        return lambda logged: scorers[DOMAINS[logged.batch.domain[0]]].score(logged.batch, logged.market).ranker

    def _ranks(self, logged: LoggedBatch, scores: dict[str, np.ndarray]) -> pl.DataFrame:
        sessions = logged.sessions.select(
            "tag", user_id=self.user_ids.gather(logged.sessions["user"]), size=np.diff(logged.batch.slate_offsets)
        )
        return ranks_of(logged, scores).hstack(sessions.filter(logged.in_slate))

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


def _listed(logged: LoggedBatch) -> pl.DataFrame:
    stores = logged.market.catalogue.frame.select("store_id", "tags")[logged.batch.store]
    return logged.sessions.select("session_id", "tag")[logged.batch.session].hstack(stores)


def _popularity(logged: LoggedBatch) -> dict[str, np.ndarray]:
    return popularity_scores(Candidates(logged.batch, logged.market, np.empty(0)))


def _scoring(model: Towers, **placing: Any) -> Scoring:
    bind = lru_cache(1)(replace(model, placing=model.placing.model_copy(update=placing)).bind)
    return lambda logged: bind(logged.market).score(logged.batch).ranker

"""Runs the stages on small countries, without Flyte or MLflow."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from uvr_core.config import resolve_config
from uvr_core.registry.bundle import Bundle
from uvr_core.stages import classifier, rankers, slates
from uvr_core.stages.extract import Extract, extract

TABLES = ("stores", "orders", "sessions", "slates")
QUICK = {
    "walk_forward_slices": 1,
    "classifier": {"epochs": 1, "layers": 1},
    "ranker": {"trees": 10, "negatives": 8},
    "windows": {"max_holdout_days": 4, "train_days": 8, "max_train_days": 8},
    "gate": {"min_trial_sessions": 20},
}


@dataclass
class Run:
    extract: Extract
    classifier: Path
    slates: Path
    rankers: Path

    @property
    def bundles(self):
        folders = {domain: rankers.bundle_folder(self.rankers, domain) for domain in self.extract.windows.domains}
        return {domain: Bundle.open(folder) for domain, folder in folders.items() if folder.exists()}


def extracted(data, out, settings=None, as_of=None):
    return extract(str(data), "FIN", as_of, resolve_config(settings or {}, "FIN"), out)


def trained(data, out, settings=QUICK, as_of=None):
    run = Run(extracted(data, out / "extract", settings, as_of), out / "classifier", out / "slates", out / "rankers")
    for folder in (run.classifier, run.slates, run.rankers):
        folder.mkdir()
    classifier.train(run.extract, run.classifier)
    slates.score_slates(run.extract, run.classifier, run.slates)
    rankers.train_rankers(run.extract, run.classifier, run.slates, run.rankers)
    return run


def read_tables(data):
    return {name: pl.read_parquet(data / "FIN" / f"{name}.parquet") for name in TABLES}


def write_tables(data, tables):
    (data / "FIN").mkdir(parents=True)
    for name, table in tables.items():
        table.write_parquet(data / "FIN" / f"{name}.parquet")
    return data


def orders_only(tables):
    return {"stores": tables["stores"], "orders": tables["orders"].drop("session_id")}

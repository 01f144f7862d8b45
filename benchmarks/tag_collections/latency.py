"""A tag request's latency over HTTP."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks import serving, serving_setup
from benchmarks.cells import Row
from benchmarks.tag_collections.contest import MODEL
from tests.serving.harness import extracted, promote
from uvr_core.registry.bundle import Bundle
from uvr_core.stages import collections
from uvr_core.stages.rankers import bundle_folder
from uvr_core.terms import COLLECTIONS

CAMPAIGN = "Campaign"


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

"""Names each classifier checkpoint by all that shapes it, so that a run takes over only those it would have trained."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel, ValidationError

from uvr_core.data.digest import Digest
from uvr_core.features.catalogue import catalogue_at
from uvr_core.registry.key import code_digest
from uvr_core.stages.extract import Extract

LINEAGE = "lineage.json"


class Lineage(BaseModel):
    keys: list[str]  # of each checkpoint
    reused: int  # how many of the first ones were taken from an earlier run


def read_lineage(classifier: Path) -> Lineage:
    return Lineage.model_validate_json((classifier / LINEAGE).read_bytes())


def checkpoint_keys(extract: Extract) -> list[str]:
    """Each covers the key before it, its cutoff, and the orders and their stores as they stood then."""
    logs, config, cutoffs = extract.logs, extract.config, extract.classifier_cutoffs
    settings = config.model_dump_json(include={"classifier", "seed", "domains", "history_lag", "timezone"})
    digest, keys = Digest(code_digest(), settings, extract.schedule.full_training), []
    for cutoff, (start, end) in zip(cutoffs, pairwise([0, *map(logs.orders_before, cutoffs)]), strict=True):
        stores = catalogue_at(logs, logs.clock.midnight(cutoff), config.delivery_radius_km).frame
        orders = logs.orders[start:end].select("user", "store", "time", "lat", "lon")
        # By id, since tomorrow's users and stores shift the numbers.
        ids = {
            "user": logs.users["user_id"].gather(orders["user"]),
            "store": stores["store_id"].gather(orders["store"]),
        }
        digest.add(pl.DataFrame({"cutoff": [cutoff.toordinal()]}))
        digest.add(orders.with_columns(**ids))
        bought_from = np.bincount(logs.orders["store"].to_numpy()[:end], minlength=len(stores)) > 0
        digest.add(stores.filter(bought_from).select("store_id", "domain", "product_line", "lat", "lon"))
        keys.append(str(digest)[:32])
    return keys


def shared_checkpoints(keys: list[str], lineage: str | bytes) -> int:
    """How many of the first checkpoints the run with this lineage file has too. None, if the file is damaged."""
    try:
        return len(set(keys) & set(Lineage.model_validate_json(lineage).keys))
    except ValidationError:
        return 0

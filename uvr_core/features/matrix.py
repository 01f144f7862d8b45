"""Which features a ranker uses, and their values as a matrix."""

from collections.abc import Sequence

import numpy as np

from uvr_core.config import Config
from uvr_core.data.logs import Manifest
from uvr_core.features.candidates import Candidates
from uvr_core.features.definitions import CLASSIFIER, FEATURES

# A feature that is a column of the user's own tables is named by one of these and the column.
STORE_PREFIX = "stores."
SLATE_PREFIX = "slates."

_LOGIT_FEATURES = {"normalised": ["logit_normalised"], "raw": ["logit"], "none": []}
_NEED_SLATES = (
    *("store_conversion_rate", "store_click_rate", "clicks_1d", "clicks_14d", "clicked_tags"),
    *("clicks_over_orders", "clicks_since_order", "tags_clicked_since_order"),
)


def feature_names(manifest: Manifest, config: Config) -> list[str]:
    built_in = [name for name in FEATURES if name not in CLASSIFIER]
    # An undated rating is today's, and would tell the past how the store turned out.
    stable = config.unchanging_store_columns
    store_columns = [
        column
        for column in dict.fromkeys(("rating", "price_level", "assortment_size", *config.store_features))
        if column in manifest.store_columns and (manifest.has_dated_stores or column in stable)
    ]
    return [
        *_LOGIT_FEATURES[config.ranker.logit],
        *(name for name in built_in if manifest.has_slates or name not in _NEED_SLATES),
        *(STORE_PREFIX + column for column in store_columns),
        *(SLATE_PREFIX + column for column in manifest.slate_columns),
    ]


def feature_matrix(candidates: Candidates, names: Sequence[str]) -> np.ndarray:
    """A float32 row for each candidate, column-major as CatBoost reads it fastest."""
    matrix = np.empty((len(candidates), len(names)), dtype=np.float32, order="F")
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        for position, name in enumerate(names):
            matrix[:, position] = _feature(candidates, name)
    return matrix


def _feature(candidates: Candidates, name: str) -> np.ndarray | float:
    if name.startswith(STORE_PREFIX):
        return candidates.market.catalogue.numbers[name.removeprefix(STORE_PREFIX)][candidates.listing]
    if name.startswith(SLATE_PREFIX):
        values = candidates.batch.slate_columns.get(name.removeprefix(SLATE_PREFIX))
        return np.nan if values is None else values[candidates.rows]
    return FEATURES[name](candidates)

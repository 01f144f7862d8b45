"""What the ranker aims at: a label for each row and a weight for each session."""

import numpy as np
import polars as pl

from uvr_core.ranker.settings import RankerSettings


def graded_labels(rows: pl.DataFrame, settings: RankerSettings) -> np.ndarray:
    """Equation 9: a purchase outranks a click on a new store, which outranks a click on a known one."""
    purchased, clicked, known = (rows[name].to_numpy() for name in ("purchased", "clicked", "known"))
    return np.select(
        [purchased, clicked & ~known, clicked], [1.0, settings.new_click_label, settings.known_click_label], 0.0
    )


def session_weights(rows: pl.DataFrame, settings: RankerSettings) -> np.ndarray:
    """For each row, its session's weight. A reorder weighs 1."""
    return np.array([settings.weight_of_cold_start, settings.trial_weight, 1.0])[rows["type"].to_numpy()]

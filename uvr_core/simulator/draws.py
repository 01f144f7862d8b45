"""Random draws that numpy lacks."""

import numpy as np


def draw_columns(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A column for each row, in proportion to its weight."""
    running = np.cumsum(weights, axis=1, dtype=np.float64)
    return (running > rng.random((len(weights), 1)) * running[:, -1:]).argmax(axis=1)


def draw_evenly(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` indices in random order, each as often as its weight says, to within one."""
    points = (np.arange(count) + rng.random()) / count
    return rng.permutation(np.searchsorted(np.cumsum(weights) / weights.sum(), points))


def drifted(values: np.ndarray, kept: np.ndarray | float, rng: np.random.Generator) -> np.ndarray:
    """Standard normal values some time later, when their correlation with the old ones is `kept`."""
    return kept * values + np.sqrt(1 - kept**2) * rng.standard_normal(values.shape)

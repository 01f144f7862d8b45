"""Lists of lists as one flat array: list `i` is `flat[offsets[i]:offsets[i + 1]]`."""

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.add.accumulate(lengths, out=offsets[1:])
    return offsets


def owners(offsets: np.ndarray) -> np.ndarray:
    """For each flat element, the number of its list."""
    return np.arange(len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])


def ranges(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`arange(start[i], end[i])` for every `i`, end to end, and their offsets."""
    lengths = end - start
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + (start - offsets[:-1]).repeat(lengths), offsets


def reduce_lists(ufunc: np.ufunc, flat: np.ndarray, offsets: np.ndarray, empty: float) -> np.ndarray:
    """Each list reduced by `ufunc`; an empty list gives `empty`."""
    filled = offsets[1:] > offsets[:-1]
    reduced = np.full(len(filled), empty, dtype=flat.dtype)
    reduced[filled] = ufunc.reduceat(flat, offsets[:-1][filled])
    return reduced


def split_by_weight(weights: np.ndarray, limit: int) -> list[slice]:
    """Consecutive runs, each weighing at most `limit` plus one element's weight."""
    run = (np.cumsum(weights) - weights) // limit
    edges = [*np.flatnonzero(np.diff(run, prepend=-1)).tolist(), len(weights)]
    return [slice(edges[i], edges[i + 1]) for i in range(len(edges) - 1)]


def ranks_within(scores: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Each element's place in its list, 1 for the highest score. Ties keep their order, and NaN comes last."""
    owner = owners(offsets)
    ranks = np.empty(len(scores), dtype=np.int32)
    ranks[np.lexsort((-scores, owner))] = np.arange(1, len(scores) + 1) - offsets[owner]
    return ranks

"""Which tokens go where, and what each may attend to.

A pass is a window of one user's history, followed by the targets that share it. Passes are packed side by side
into rows, so that almost no work is spent on padding.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from uvr_core.classifier.inputs import to_device
from uvr_core.classifier.settings import ClassifierSettings
from uvr_core.sequences.batch import MAX_PURCHASES
from uvr_core.sequences.events import Columns
from uvr_core.sequences.ragged import offsets_of, owners, ranges, split_by_weight


def window_start(start: np.ndarray, end: np.ndarray, settings: ClassifierSettings) -> np.ndarray:
    """Where the part of the history `start:end` that the model sees begins.

    A full window drops `history_stride` purchases at once, so that consecutive targets agree on its start.
    """
    length = np.minimum(end - start, MAX_PURCHASES)  # all that a request carries
    excess = np.maximum(length - settings.history, 0)
    return end - length + excess + -excess % settings.history_stride


@dataclass(frozen=True)
class Targets(Columns):
    """Events to predict, each from the events `start:end`."""

    event: np.ndarray
    start: np.ndarray
    end: np.ndarray


@dataclass(frozen=True)
class Passes:
    """Runs of targets that share `start`, in order of `end`."""

    targets: Targets
    offsets: np.ndarray

    @classmethod
    def shared(cls, targets: Targets, settings: ClassifierSettings) -> Self:
        """The fewest passes that hold `targets`, which are in the order of the purchase log."""
        _, first, run = np.unique(targets.start, return_index=True, return_inverse=True)
        # A bidirectional history sees its target, so it cannot serve two.
        most = settings.history + 1 if settings.causal else 1
        opens = (np.arange(len(targets)) - first[run]) % most == 0
        opens[1:] |= targets.start[1:] != targets.start[:-1]
        return cls(targets, np.append(np.flatnonzero(opens), len(targets)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, passes: np.ndarray | slice) -> "Passes":
        rows, offsets = ranges(self.offsets[:-1][passes], self.offsets[1:][passes])
        return Passes(self.targets[rows], offsets)

    def shuffled(self, rng: np.random.Generator) -> "Passes":
        return self[rng.permutation(len(self))]

    def batches(self, size: int) -> list[slice]:
        """Runs of passes with about `size` targets."""
        return split_by_weight(np.diff(self.offsets), size)


class Layout(NamedTuple):
    """A batch of R rows of W tokens, with T targets and at most Q of them a row."""

    event_RW: Tensor
    anchor_RW: Tensor  # the event that the token's time gap is measured to
    first_RW: Tensor  # a token attends to itself and to columns `first:last` of its row
    last_RW: Tensor
    is_target_RW: Tensor
    token_T: Tensor  # each target's place among the R * W tokens
    query_T: Tensor  # and among the R * Q queries of the last layer
    target_RQ: Tensor  # the inverse of `query_T`


def pack(passes: Passes, causal: bool, device: torch.device) -> Layout:
    targets, offsets = passes.targets, passes.offsets
    start, end = targets.start[offsets[:-1]], targets.end[offsets[1:] - 1]
    length = end - start + offsets[1:] - offsets[:-1]
    row, column = first_fit(length)
    rows, width = row.max() + 1, length.max()
    corner = row * width + column

    history, history_offsets = ranges(start, end)
    of_history, of_target = owners(history_offsets), owners(offsets)
    history_token = history + (corner - start)[of_history]
    target_token = np.arange(len(targets)) + (corner + end - start - offsets[:-1])[of_target]
    token = np.concatenate([history_token, target_token])
    of_token = np.concatenate([of_history, of_target])
    event = np.concatenate([history, targets.event])
    if causal:
        seen = np.concatenate([history, targets.end]) - start[of_token]
        anchor = np.where(seen > 0, start[of_token] + seen - 1, event)
    else:
        seen, anchor = length[of_token], targets.event[of_token]
    grid = np.zeros((5, rows * width), dtype=np.int64)
    grid[:4, token] = event, anchor, column[of_token], column[of_token] + seen
    grid[4, target_token] = 1

    count = grid[4].reshape(rows, width).cumsum(axis=1)
    queries = count[:, -1].max()
    query = row[of_target] * queries + count.ravel()[target_token] - 1
    target = np.zeros(rows * queries, dtype=np.int64)
    target[query] = np.arange(len(targets))

    event_RW, anchor_RW, first_RW, last_RW, is_target_RW = to_device(grid.reshape(5, rows, width), device)
    token_T, query_T, target_RQ = (to_device(a, device) for a in (target_token, query, target.reshape(rows, queries)))
    return Layout(event_RW, anchor_RW, first_RW, last_RW, is_target_RW.bool(), token_T, query_T, target_RQ)


def first_fit(length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's row and column: longest first, into the first row with room. The longest fills a row."""
    row, column = np.zeros((2, len(length)), dtype=np.int64)
    width, used = length.max(), np.zeros(len(length), dtype=np.int64)
    for size in np.unique(length)[::-1]:
        pieces = np.flatnonzero(length == size)
        places, turn = offsets_of((width - used) // size), np.arange(len(pieces))
        row[pieces] = chosen = places.searchsorted(turn, side="right") - 1
        column[pieces] = used[chosen] + (turn - places[chosen]) * size
        np.add.at(used, chosen, size)
    return row, column

"""A sparse table of weighted links, such as from an area to the stores that it orders from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from uvr_core.sequences.ragged import offsets_of, owners, ranges

_MAX_ROW_NUMBER = 2**24  # sources beyond it are H3 cells


@dataclass(frozen=True)
class Links:
    sources: np.ndarray  # sorted and distinct
    offsets: np.ndarray
    target: np.ndarray
    weight: np.ndarray

    @classmethod
    def from_sorted(cls, source: np.ndarray, target: np.ndarray, weight: np.ndarray) -> Self:
        """From one row a link, sorted by source."""
        sources, counts = np.unique(source, return_counts=True)
        return cls(sources.astype(np.int64), offsets_of(counts), target.astype(np.int32), weight.astype(np.float32))

    def spans(self, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The links out of each source are `start:end`."""
        if self._spans_by_row is None:
            return self._searched_spans(source)
        start, end = self._spans_by_row
        return start.take(source, mode="clip"), end.take(source, mode="clip")

    def follow(self, source: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every link out of `source`: the position in `source` that it starts from, its target and its weight."""
        links, offsets = ranges(*self.spans(source))
        return owners(offsets), self.target.take(links), self.weight.take(links)

    @cached_property
    def target_count(self) -> int:
        return int(self.target.max(initial=0)) + 1

    @cached_property
    def ones(self) -> np.ndarray:
        return np.ones_like(self.weight)

    def _searched_spans(self, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.offsets[self.sources.searchsorted(source)], self.offsets[self.sources.searchsorted(source, "right")]

    @cached_property
    def _spans_by_row(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Where sources are stores, a look-up is ten times as fast as a search. The last row has no links."""
        last = self.sources.max(initial=0)
        return self._searched_spans(np.arange(last + 2)) if last < _MAX_ROW_NUMBER else None

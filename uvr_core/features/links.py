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

    def follow(self, source: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every link out of `source`: the position in `source` that it starts from, its target and its weight."""
        links, offsets = ranges(self._first_link(source), self._first_link(source + 1))
        return owners(offsets), self.target.take(links), self.weight.take(links)

    def _first_link(self, source: np.ndarray) -> np.ndarray:
        """Of each source, or of the next one that has links."""
        if self._first_link_by_row is None:
            return self.offsets[self.sources.searchsorted(source)]
        return self._first_link_by_row.take(source + 1, mode="clip")

    @cached_property
    def _first_link_by_row(self) -> np.ndarray | None:
        """From row -1 on. Where sources are stores, a look-up is ten times as fast as a search."""
        last = self.sources.max(initial=0)
        return self.offsets[self.sources.searchsorted(np.arange(-1, last + 2))] if last < _MAX_ROW_NUMBER else None

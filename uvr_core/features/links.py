"""A sparse table of weighted links, such as from an area to the stores that it orders from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from uvr_core.sequences.ragged import offsets_of, owners, ranges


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
        start = self.offsets[self.sources.searchsorted(source, "left")]
        links, offsets = ranges(start, self.offsets[self.sources.searchsorted(source, "right")])
        return owners(offsets), self.target[links], self.weight[links]

"""Raw ids to embedding rows."""

from dataclasses import dataclass

import numpy as np

from uvr_core.terms import DOMAINS

# Every vocabulary begins with a row for what it does not know, then a mask token for each domain.
UNKNOWN = 0
MASK = 1
RESERVED = MASK + len(DOMAINS)


@dataclass(frozen=True)
class Vocabulary:
    """Distinct raw ids, sorted, so that codes do not depend on the order in which the ids were met."""

    ids: np.ndarray

    def __len__(self) -> int:
        return RESERVED + len(self.ids)

    def codes(self, ids: np.ndarray) -> np.ndarray:
        """Each id's embedding row, or `UNKNOWN`."""
        if not len(self.ids):
            return np.full(len(ids), UNKNOWN)
        position = np.minimum(self.ids.searchsorted(ids), len(self.ids) - 1)
        return np.where(self.ids[position] == ids, position + RESERVED, UNKNOWN)

    def grown(self, ids: np.ndarray) -> "Vocabulary":
        return Vocabulary(np.union1d(self.ids, ids))

    def rows_for(self, other: "Vocabulary") -> np.ndarray:
        """For each row of `other`, the row here that means the same, or `UNKNOWN`."""
        return np.concatenate([np.arange(RESERVED), self.codes(other.ids)])

"""The baseline that learns as it goes."""

from collections import defaultdict

import numpy as np

from uvr_core.features.replay import LoggedBatch


class Bandit:
    """Thompson sampling, with a Beta posterior of each store's chance in each collection. It learns every midnight."""

    def __init__(self, stores: int) -> None:
        self._counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, stores)))
        self._today: list[LoggedBatch] = []
        self._rng = np.random.default_rng(0)

    def __call__(self, logged: LoggedBatch) -> np.ndarray:
        """Takes batches in order of time."""
        if self._today and self._today[0].market.day < logged.market.day:
            for earlier in self._today:
                for tag, rows in _by_tag(earlier):
                    np.add.at(self._counts[tag], (earlier.purchased[rows].astype(int), earlier.batch.store[rows]), 1)
            self._today.clear()
        self._today.append(logged)
        scores = np.empty(len(logged.purchased))
        for tag, rows in _by_tag(logged):
            misses, orders = self._counts[tag][:, logged.batch.store[rows]]
            # The prior is worth one order, at the collection's mean rate.
            all_misses, all_orders = self._counts[tag].sum(axis=1) + 1
            scores[rows] = self._rng.beta(orders + 1, misses + all_misses / all_orders)
        return scores


def _by_tag(logged: LoggedBatch) -> list[tuple[str, np.ndarray]]:
    tags = logged.sessions["tag"].gather(logged.batch.session).to_frame().with_row_index()
    return [(tag, np.array(rows)) for tag, rows in tags.group_by("tag", maintain_order=True).agg("index").rows()]

"""What there is to learn from before a cutoff, and its split by user."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from uvr_core.classifier.inputs import Vocabularies, is_listed
from uvr_core.classifier.packing import Targets, window_start
from uvr_core.classifier.settings import ClassifierSettings
from uvr_core.sequences.batch import PurchaseLog, StoreTable
from uvr_core.sequences.events import parent_cells
from uvr_core.sequences.ragged import offsets_of


@dataclass(frozen=True)
class Corpus:
    """The purchases before a cutoff. Training reads nothing else, so it cannot see the future."""

    log: PurchaseLog
    stores: StoreTable
    settings: ClassifierSettings
    targets: Targets

    @classmethod
    def before(cls, cutoff: int, log: PurchaseLog, stores: StoreTable, settings: ClassifierSettings) -> Self:
        kept = log.purchases.time < cutoff
        renumbered = offsets_of(kept)
        start, end = renumbered[log.history_start[kept]], renumbered[log.history_end[kept]]
        log = PurchaseLog(log.purchases[kept], log.user[kept], log.purchase_type[kept], start, end)
        event = np.flatnonzero(is_listed(stores, log.purchases.store))
        if settings.targets == "last":
            event = event[np.diff(log.user[event], append=-1) != 0]
        return cls(log, stores, settings, Targets(event, window_start(start[event], end[event], settings), end[event]))

    def vocabularies(self, known: Vocabularies | None = None) -> Vocabularies:
        """The ids in any sequence, and those already `known`."""
        known = known or Vocabularies.of([], [], [])
        purchases = self.log.purchases[self._in_sequences()]
        rows = np.unique(purchases.store)
        stores = self.stores[rows[is_listed(self.stores, rows)]]
        return Vocabularies(
            known.store.grown(stores.store_id),
            known.product_line.grown(stores.product_line[stores.product_line != ""]),
            known.cell.grown(parent_cells(purchases.cell, self.settings.cell_resolution)),
        )

    def split(self, rng: np.random.Generator) -> tuple[Targets, Targets]:
        """Training and validation targets, of different users."""
        users = np.unique(self.log.user)
        drawn = rng.permutation(users)[: int(self.settings.validation_share * len(users))]
        held_out = np.isin(self.log.user[self.targets.event], self.move_back(drawn))
        return self.targets[~held_out], self.targets[held_out]

    def move_back(self, users: np.ndarray) -> np.ndarray:
        """Those of the validation `users` whose every store and cell occurs in some other user's training sequence.

        A store has one product line in a catalogue, so a known store has a known line.
        """
        used = self._in_sequences()
        user, purchases = self.log.user[used], self.log.purchases[used]
        held_out = np.isin(user, users)
        unseen = np.zeros(len(user), dtype=bool)
        for ids in (purchases.store, parent_cells(purchases.cell, self.settings.cell_resolution)):
            unseen |= ~np.isin(ids, ids[~held_out])
        return np.setdiff1d(users, user[unseen])

    def _in_sequences(self) -> np.ndarray:
        """Whether each purchase is a target or lies in a target's window."""
        size, targets = len(self.log.user), self.targets
        windows = np.bincount(targets.start, minlength=size + 1) - np.bincount(targets.end, minlength=size + 1)
        used = windows.cumsum()[:size] > 0
        used[targets.event] = True
        return used

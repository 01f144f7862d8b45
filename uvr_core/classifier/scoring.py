"""Logits for slates, the same for a log of sessions and for one live request."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch

from uvr_core.classifier.checkpoint import load_checkpoint
from uvr_core.classifier.inputs import Codebook, default_device
from uvr_core.classifier.model import Transformer
from uvr_core.classifier.packing import Passes, Targets, pack, window_start
from uvr_core.classifier.threads import threads_for
from uvr_core.classifier.unbatched import Unbatched
from uvr_core.sequences.batch import SessionBatch, StoreTable
from uvr_core.sequences.events import Context
from uvr_core.sequences.ragged import offsets_of, owners, ranges
from uvr_core.sequences.vocabulary import UNKNOWN

SESSIONS_AT_ONCE = 128


@dataclass(frozen=True)
class Classifier:
    model: Transformer
    device: torch.device

    @classmethod
    def load(cls, folder: Path, device: str | None = None) -> Self:
        """Opens a checkpoint, on CUDA when present unless `device` says otherwise."""
        chosen = default_device() if device is None else torch.device(device)
        return cls(load_checkpoint(folder).to(chosen).eval(), chosen)

    def bind(self, stores: StoreTable) -> "BoundClassifier":
        return BoundClassifier(self, Codebook.of(stores, self.model.vocabularies, self.model.settings.cell_resolution))

    @cached_property
    def unbatched(self) -> Unbatched:
        return Unbatched(self.model)


@dataclass(frozen=True)
class BoundClassifier:
    """A classifier that reads the row numbers of one catalogue. It never changes, so threads may share it."""

    classifier: Classifier
    codebook: Codebook

    def logits(self, batch: SessionBatch) -> np.ndarray:
        """A float32 for each of `batch.store`: NaN where the checkpoint or the catalogue does not know the store.

        An unknown store, product line or cell in the input becomes the unknown token.
        """
        batch, store = self._without_foreign_purchases(batch), self.codebook.store_codes(batch.store)
        if len(batch) == 1 and self.classifier.device.type == "cpu":
            events, rows, _ = self._events(batch, slice(0, 1))
            logits = self.classifier.unbatched.logits(self.codebook, events, rows, batch.domain[0], store)
        else:
            logits = np.empty(len(store), dtype=np.float32)
            for first in range(0, len(batch), SESSIONS_AT_ONCE):
                sessions = slice(first, min(first + SESSIONS_AT_ONCE, len(batch)))
                slates = slice(*batch.slate_offsets[[sessions.start, sessions.stop]])
                logits[slates] = self._packed_logits(batch, sessions, store[slates])
        logits[store == UNKNOWN] = np.nan
        return logits

    def _without_foreign_purchases(self, batch: SessionBatch) -> SessionBatch:
        """A classifier that was trained on one domain saw histories without the other."""
        kept = ~self.codebook.is_foreign.take(batch.purchases.store, mode="clip")
        if kept.all():
            return batch
        return replace(
            batch, purchases=batch.purchases[kept], purchase_offsets=offsets_of(kept)[batch.purchase_offsets]
        )

    def _events(self, batch: SessionBatch, sessions: slice) -> tuple[Context, np.ndarray, np.ndarray]:
        """The purchases in every window and then the requests, their catalogue rows, and the windows' offsets."""
        start, end = batch.purchase_offsets[:-1][sessions], batch.purchase_offsets[1:][sessions]
        past, offsets = ranges(window_start(start, end, self.classifier.model.settings), end)
        columns = ((getattr(batch.purchases, name), getattr(batch.context, name)) for name in Context.__match_args__)
        context = Context(*(np.concatenate([bought[past], asked[sessions]]) for bought, asked in columns))
        return context, np.concatenate([batch.purchases.store[past], np.zeros(len(end), dtype=np.int64)]), offsets

    @torch.inference_mode()
    def _packed_logits(self, batch: SessionBatch, sessions: slice, store: np.ndarray) -> np.ndarray:
        model, device, count = self.classifier.model, self.classifier.device, sessions.stop - sessions.start
        context, rows, offsets = self._events(batch, sessions)
        domain = np.concatenate([np.zeros(offsets[-1], dtype=np.int64), batch.domain[sessions]])
        targets = Targets(offsets[-1] + np.arange(count), offsets[:-1], offsets[1:])
        wanted = np.zeros(len(self.codebook.domain), dtype=bool)
        wanted[store] = wanted[UNKNOWN] = True

        events = self.codebook.events(context, rows, domain, device)
        layout = pack(Passes(targets, np.arange(count + 1)), model.settings.causal, device)
        with threads_for(count * model.settings.multiply_adds_a_target(int(wanted.sum()))):
            logits_TV = model(events, layout, self.codebook.candidates(np.flatnonzero(wanted), device)).cpu().numpy()
        return logits_TV[owners(batch.slate_offsets[sessions.start : sessions.stop + 1]), wanted.cumsum()[store] - 1]

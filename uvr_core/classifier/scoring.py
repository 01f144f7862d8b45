"""Logits for slates, the same for a log of sessions and for one live request."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from uvr_core.classifier.checkpoint import load_checkpoint
from uvr_core.classifier.inputs import Codebook, default_device
from uvr_core.classifier.model import Transformer
from uvr_core.classifier.packing import Passes, Targets, pack, window_start
from uvr_core.classifier.threads import threads_for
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
        codebook = Codebook.of(stores, self.model.vocabularies, self.model.settings.cell_resolution)
        return BoundClassifier(self.model, self.device, codebook)


@dataclass(frozen=True)
class BoundClassifier:
    """A classifier that reads the row numbers of one catalogue. It never changes, so threads may share it."""

    model: Transformer
    device: torch.device
    codebook: Codebook

    @torch.inference_mode()
    def logits(self, batch: SessionBatch) -> np.ndarray:
        """A float32 for each of `batch.store`: NaN where the checkpoint or the catalogue does not know the store.

        An unknown store, product line or cell in the input becomes the unknown token.
        """
        batch = self._without_foreign_purchases(batch)
        logits = np.full(len(batch.store), np.nan, dtype=np.float32)
        for first in range(0, len(batch), SESSIONS_AT_ONCE):
            last = min(first + SESSIONS_AT_ONCE, len(batch))
            offsets = batch.slate_offsets[first : last + 1]
            slates = slice(offsets[0], offsets[-1])
            store = self.codebook.store_codes(batch.store[slates])
            wanted = np.zeros(len(self.codebook.domain), dtype=bool)
            wanted[store] = wanted[UNKNOWN] = True
            with threads_for((last - first) * self.model.settings.multiply_adds_a_target(int(wanted.sum()))):
                logits_TV = self._forward(batch, slice(first, last), np.flatnonzero(wanted))
            logits_TV[:, UNKNOWN] = np.nan
            logits[slates] = logits_TV[owners(offsets), wanted.cumsum()[store] - 1]
        return logits

    def _without_foreign_purchases(self, batch: SessionBatch) -> SessionBatch:
        """A classifier that was trained on one domain saw histories without the other."""
        kept = ~self.codebook.is_foreign.take(batch.purchases.store, mode="clip")
        if kept.all():
            return batch
        return replace(
            batch, purchases=batch.purchases[kept], purchase_offsets=offsets_of(kept)[batch.purchase_offsets]
        )

    def _forward(self, batch: SessionBatch, sessions: slice, stores: np.ndarray) -> np.ndarray:
        settings = self.model.settings
        start, end = batch.purchase_offsets[:-1][sessions], batch.purchase_offsets[1:][sessions]
        past, offsets = ranges(window_start(start, end, settings), end)

        # The events are the purchases in every window, then the requests.
        context = Context(
            *(
                np.concatenate([getattr(batch.purchases, name)[past], getattr(batch.context, name)[sessions]])
                for name in (field.name for field in fields(Context))
            )
        )
        rows = np.concatenate([batch.purchases.store[past], np.zeros(len(end), dtype=np.int64)])
        domain = np.concatenate([np.zeros(len(past), dtype=np.int64), batch.domain[sessions]])
        targets = Targets(len(past) + np.arange(len(end)), offsets[:-1], offsets[1:])

        events = self.codebook.events(context, rows, domain, self.device)
        layout = pack(Passes(targets, np.arange(len(end) + 1)), settings.causal, self.device)
        return self.model(events, layout, self.codebook.candidates(stores, self.device)).cpu().numpy()

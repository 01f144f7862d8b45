"""Gradient steps and validation for one model on one corpus."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from uvr_core.classifier.corpus import Corpus
from uvr_core.classifier.inputs import Codebook, to_device
from uvr_core.classifier.model import Transformer, take
from uvr_core.classifier.optimizer import AdamW
from uvr_core.classifier.packing import Passes, pack
from uvr_core.classifier.validation import reciprocal_ranks
from uvr_core.terms import DOMAINS, PURCHASE_TYPES

VALIDATION_BATCH = 1024


def purchase_loss(logits_TV: Tensor, store_T: Tensor, weight_T: Tensor, domain_V: Tensor, smoothing: float) -> Tensor:
    """Equation 6: the weighted sum of label-smoothed cross-entropies, each over its target's domain alone."""
    member_KV = domain_V == torch.arange(len(DOMAINS), device=domain_V.device)[:, None]
    domain_T = domain_V.take(store_T)
    log_p_TV = (logits_TV + take(torch.where(member_KV, 0.0, -math.inf), domain_T)).log_softmax(dim=1)
    log_p_T1 = log_p_TV.gather(1, store_T[:, None])
    if smoothing:
        # Log-probabilities differ as their logits do, which spares a mean over rows that hold -inf.
        uniform_KV = member_KV / member_KV.sum(dim=1, keepdim=True).clamp(min=1)
        mean_T1 = (logits_TV @ uniform_KV.T).gather(1, domain_T[:, None])
        log_p_T1 = log_p_T1 + smoothing * (mean_T1 - logits_TV.gather(1, store_T[:, None]))
    return -(weight_T * log_p_T1[:, 0]).sum()


class Trainer:
    """Keeps the corpus on the device. A step sends only its layout there, and reads nothing back."""

    def __init__(self, model: Transformer, corpus: Corpus, device: torch.device) -> None:
        self.model, self.corpus, self.device = model.to(device), corpus, device
        self.settings = settings = corpus.settings
        self.codebook = codebook = Codebook.of(corpus.stores, model.vocabularies, settings.cell_resolution)
        purchases = corpus.log.purchases
        domain = codebook.domain[codebook.store_codes(purchases.store)]
        self.events = codebook.events(purchases, purchases.store, domain, device)
        self.candidates = codebook.candidates(np.arange(len(codebook.domain)), device)
        self.domain_V = to_device(codebook.domain, device)
        weights = np.array([getattr(settings, f"{name}_weight") for name in PURCHASE_TYPES], dtype=np.float32)
        self.weight = to_device(weights[corpus.log.purchase_type], device)
        self.optimizer = AdamW(model, settings.weight_decay)

    def epoch(
        self, passes: Passes, learning_rate: Callable[[float], float], on_step: Callable[[float], None]
    ) -> float | None:
        """Learns from `passes` in their order, and gives the mean loss of a target.

        `learning_rate` takes the share of the epoch that is done, and `on_step` gets each step's share.
        """
        self.model.train()
        batches, total = passes.batches(self.settings.batch_size), torch.zeros((), device=self.device)
        if not batches:
            on_step(1.0)
            return None
        for step, batch in enumerate(batches):
            total += self.step(passes[batch], learning_rate((step + 0.5) / len(batches)))
            on_step(1 / len(batches))
        return total.item() / len(passes.targets)

    def step(self, passes: Passes, learning_rate: float) -> Tensor:
        layout = pack(passes, self.settings.causal, self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.device.type == "cuda"):
            logits_TV = self.model(self.events, layout, self.candidates)
        event_T = layout.event_RW.take(layout.token_T)
        store_T, weight_T = self.events.store.take(event_T), self.weight.take(event_T)
        loss = purchase_loss(logits_TV, store_T, weight_T, self.domain_V, self.settings.label_smoothing)
        self.optimizer.step(loss / self.settings.batch_size, learning_rate)
        return loss.detach()

    @torch.inference_mode()
    def validate(self, passes: Passes) -> dict[str, float | None]:
        """The MRR of each purchase type, or None where `passes` has none of it."""
        self.model.eval()
        log, ranks = self.corpus.log, [np.empty(0)]
        for batch in (passes[batch] for batch in passes.batches(VALIDATION_BATCH)):
            logits_TV = self.model(self.events, pack(batch, self.settings.causal, self.device), self.candidates)
            event, radius_km = batch.targets.event, self.settings.neighbour_km
            ranks.append(reciprocal_ranks(logits_TV.cpu().numpy(), event, log, self.codebook, radius_km))
        rank, kind = np.concatenate(ranks), log.purchase_type[passes.targets.event]
        return {
            f"mrr_{name}": float(rank[kind == code].mean()) if code in kind else None
            for code, name in enumerate(PURCHASE_TYPES)
        }

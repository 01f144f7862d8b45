"""Fits the towers, a batch of whole sessions at a time."""

import math
from collections.abc import Callable

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.nn import functional

from uvr_core.classifier.threads import threads_for
from uvr_core.ranker.base import BaseScore
from uvr_core.ranker.fitting import spread_within
from uvr_core.sequences.ragged import owners
from uvr_core.sequences.vocabulary import UNKNOWN
from uvr_core.two_tower.examples import Examples
from uvr_core.two_tower.model import Heads, TwoTower, log_complement
from uvr_core.two_tower.settings import CollectionSettings

SESSIONS_A_STEP = 256
MIN_STEPS = 150  # a small training set takes smaller steps
PAIR_WIDTH = 32
WEIGHT_DECAY = 0.1
NEAR_MISS_WEIGHT = 0.3
# How often a store's id, or a session's tag, is hidden, so that the towers learn to do without them.
ID_DROPOUT = 0.5
TAG_DROPOUT = 0.2


def fit_towers(
    examples: Examples, store_codes: int, settings: CollectionSettings, seed: int, advance: Callable[[float], None]
) -> tuple[TwoTower, list[float]]:
    """The model, and each epoch's loss a session."""
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        pair = BaseScore.untrained(examples.requests.pairs, PAIR_WIDTH, rng)
        model = TwoTower(pair, examples.stores.numbers.shape[1], store_codes, settings.width, settings.view_weight)
    steps = min(math.ceil(max(len(examples) / SESSIONS_A_STEP, MIN_STEPS / settings.epochs)), len(examples))
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, settings.learning_rate, total_steps=settings.epochs * steps, pct_start=0.15, cycle_momentum=False
    )
    curve = []
    # The pair head's hidden layer, over every candidate of a step, is most of the work.
    with threads_for(len(examples.labels) / steps * pair.hidden.numel()):
        for _ in range(settings.epochs):
            total = 0.0
            for sessions in np.array_split(rng.permutation(len(examples)), steps):
                loss = _noisy_loss(model, examples.take(sessions), rng)
                optimizer.zero_grad()
                (loss / len(sessions)).backward()
                optimizer.step()
                schedule.step()
                total += loss.item()
            curve.append(total / len(examples))
            advance(1)
    return model, curve


def _noisy_loss(model: TwoTower, batch: Examples, rng: np.random.Generator) -> Tensor:
    batch.stores.code[rng.random(len(batch.stores.code)) < ID_DROPOUT] = UNKNOWN
    batch.requests.tag[rng.random(len(batch)) < TAG_DROPOUT] = 0
    pairs_RI = model.pair.inputs(batch.requests.pairs)
    score, _ = model(model.store_vectors(batch.stores), batch.requests, pairs_RI)
    return funnel_loss(model.heads(score, batch.requests, pairs_RI), batch)


def funnel_loss(heads: Heads, batch: Examples) -> Tensor:
    """Whether each session ordered and from which store, and whether each store got a basket and a click."""
    candidates, labels = batch.requests.candidates, torch.from_numpy(batch.labels)
    converted = torch.from_numpy(np.bincount(owners(candidates.offsets), batch.labels[:, 0], len(batch)) > 0).float()
    order = functional.binary_cross_entropy_with_logits(heads.converts, converted, reduction="sum")
    order = order - heads.log_share @ labels[:, 0]
    log_miss, upper = heads.log_miss[:, 1:], labels[:, 1:]
    log_likelihood = torch.where(upper == 1, log_complement(log_miss), log_miss) * ~upper.isnan()
    return order - NEAR_MISS_WEIGHT * log_likelihood.sum(1) @ torch.from_numpy(candidates.weight)


@torch.inference_mode()
def importance(model: TwoTower, examples: Examples) -> list[float]:
    """How far each pair feature, and last the towers, move candidates apart within the latest sessions, in percent."""
    batch = examples.take(np.arange(len(examples))[-SESSIONS_A_STEP:])
    pairs = batch.requests.pairs
    _, match = model(model.store_vectors(batch.stores), batch.requests, model.pair.inputs(pairs))
    parts = pl.from_numpy(np.column_stack([model.pair.contributions(pairs), match.numpy()]), orient="row")
    return list(spread_within(parts, pl.Series(owners(batch.requests.candidates.offsets))).values())

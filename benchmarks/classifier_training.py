"""Classifier training against a stock padded `nn.TransformerEncoder`, in targets a second. Needs torch and numpy."""

import json
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from tests.classifier.reference import PaddedReference, padded
from uvr_core.classifier.corpus import Corpus
from uvr_core.classifier.inputs import default_device
from uvr_core.classifier.model import Transformer
from uvr_core.classifier.packing import Passes
from uvr_core.classifier.settings import PAPER_RECIPES, ClassifierSettings
from uvr_core.classifier.trainer import Trainer, purchase_loss
from uvr_core.clock import DAY, Clock
from uvr_core.sequences.batch import PurchaseLog, StoreTable
from uvr_core.sequences.events import Purchases
from uvr_core.sequences.ragged import offsets_of, owners

USERS, STORES, CELLS = 20_000, 1_000, 500
MEAN_LENGTH, CAP = 10, 51
ROUNDS, ROUND_SECONDS = 5, 0.7

Step = Callable[[Passes], object]


def run() -> list[dict[str, Any]]:
    """A row for each way to train. `speedup` is over the stock encoder with the same dropout.

    `share_of_peak` sets a step's matrix products, padding included, against the rate of one large product.
    """
    torch.manual_seed(0)
    log, stores = _market(np.random.default_rng(0))
    v3 = ClassifierSettings(**PAPER_RECIPES["paper"])
    no_dropout = replace(v3, dropout=0.0, inner_dropout=0.0)
    stock, stock_no_dropout = "stock padded, V3", "stock padded, V3, no dropout"
    cases = {
        stock: (v3, stock),
        "packed, V3": (v3, stock),
        "shared pass, V3 size": (replace(v3, targets="every", attention="causal"), stock),
        "default recipe": (ClassifierSettings(), stock),
        stock_no_dropout: (no_dropout, stock_no_dropout),
        "packed, V3, no dropout": (no_dropout, stock_no_dropout),
    }
    timers, flops = {"peak": _peak_flops}, {}
    for name, (settings, base) in cases.items():
        timers[name], flops[name] = _timer(log, stores, settings, name == base)
    # Rounds alternate between the cases, so that a busy moment slows them alike.
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    device = default_device()
    return [
        {
            "benchmark": "classifier training",
            "case": name,
            "device": torch.cuda.get_device_name()
            if device.type == "cuda"
            else f"{torch.get_num_threads()} CPU threads",
            "targets_per_second": round(statistics.median(speeds[name] for speeds in rounds)),
            "speedup": round(statistics.median(speeds[name] / speeds[base] for speeds in rounds), 1),
            "peak_gflops": round(statistics.median(speeds["peak"] for speeds in rounds) / 1e9),
            "share_of_peak": round(statistics.median(flops[name] * own[name] / own["peak"] for own in rounds), 2),
        }
        for name, (_, base) in cases.items()
    ]


def _peak_flops() -> float:
    """The best of several large products, in the precision that training uses."""
    device = default_device()
    size, dtype = (8192, torch.bfloat16) if device.type == "cuda" else (1024, torch.float32)
    left, right, out = torch.randn(3, size, size, device=device, dtype=dtype)
    seconds = []
    for _ in range(8):
        began = _now()
        torch.mm(left, right, out=out)
        seconds.append(_now() - began)
    return 2 * size**3 / min(seconds)


def _timer(
    log: PurchaseLog, stores: StoreTable, settings: ClassifierSettings, stock: bool
) -> tuple[Callable[[], float], float]:
    """A function that trains for a moment and gives the targets a second, batching and optimiser included.

    With it come the operations in matrix products that a target takes, counted on the first batch.
    """
    corpus = Corpus.before(np.iinfo(np.int64).max, log, stores, settings)
    trainer = Trainer(Transformer(settings, corpus.vocabularies()), corpus, default_device())
    step: Step = _stock_step(trainer) if stock else lambda passes: trainer.step(passes, settings.learning_rate)
    passes = Passes.shared(corpus.targets, settings).shuffled(np.random.default_rng(0))
    batches = passes.batches(settings.batch_size)[:-1]
    with FlopCounterMode(display=False) as counter:
        step(first := passes[batches[0]])
    step(first)

    def timed() -> float:
        targets, began = 0, _now()
        while time.perf_counter() - began < ROUND_SECONDS:
            batches.append(batches.pop(0))
            step(batch := passes[batches[0]])
            targets += len(batch.targets)
        return targets / (_now() - began)

    return timed, counter.get_total_flops() / len(first.targets)


def _stock_step(trainer: Trainer) -> Step:
    settings, device = trainer.settings, trainer.device
    model = PaddedReference(trainer.model).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay)

    def step(passes: Passes) -> None:
        event_TL, real_TL = (x.to(device) for x in padded(passes.targets, CAP))
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            logits_TV = model(trainer.events, event_TL, real_TL, trainer.candidates.place).float()
        store_T, weight_T = trainer.events.store[event_TL[:, -1]], trainer.weight[event_TL[:, -1]]
        loss = purchase_loss(logits_TV, store_T, weight_T, trainer.domain_V, settings.label_smoothing)
        (loss / settings.batch_size).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def _now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def _market(rng: np.random.Generator) -> tuple[PurchaseLog, StoreTable]:
    """Random purchases. A user's count, the target included, is geometric."""
    offsets = offsets_of(np.minimum(rng.geometric(1 / MEAN_LENGTH, USERS), CAP))
    user = owners(offsets)
    count, start = len(user), offsets[user]
    instant = (20_000 + 3 * (np.arange(count) - start)) * DAY + rng.integers(DAY, size=count)
    calendar = Clock("UTC").calendar(instant)
    lat, lon = 60 + rng.random((2, count)) / 5
    cell, store = rng.integers(CELLS, size=count) << 24, rng.integers(STORES, size=count)
    purchases = Purchases(instant, calendar.week, calendar.minute_of_week, lat, lon, cell, store, np.zeros(count))
    log = PurchaseLog(purchases, user, rng.integers(3, size=count), start, np.arange(count))
    ids = np.arange(STORES).astype(str).astype(object)
    return log, StoreTable(ids, np.arange(STORES) % 2, ids[np.arange(STORES) % 10], lat[:STORES], lon[:STORES])


if __name__ == "__main__":
    print(*map(json.dumps, run()), sep="\n")

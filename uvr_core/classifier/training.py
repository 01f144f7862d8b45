"""Trains a classifier up to the first cutoff, then walks it forward through the others."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from uvr_core.classifier.checkpoint import (
    DESCRIPTION,
    WEIGHTS,
    checkpoint_folder,
    load_checkpoint,
    save_checkpoint,
    set_weights,
    weights_of,
)
from uvr_core.classifier.corpus import Corpus
from uvr_core.classifier.inputs import default_device
from uvr_core.classifier.model import Transformer
from uvr_core.classifier.packing import Passes
from uvr_core.classifier.settings import ClassifierSettings
from uvr_core.classifier.state import State
from uvr_core.classifier.threads import threads_for
from uvr_core.classifier.trainer import Trainer
from uvr_core.errors import BundleError
from uvr_core.sequences.batch import PurchaseLog, StoreTable

WARM_UP = 0.05  # of a linear schedule
MIN_EPOCHS = 2  # however small the target budget


def train_classifier(
    log: PurchaseLog,
    stores_at: Callable[[int], StoreTable],
    cutoffs: Sequence[int],
    settings: ClassifierSettings,
    seed: int,
    out: Path,
    on_progress: Callable[[float], None] | None = None,
    on_state: Callable[[Path], None] | None = None,
    parent: tuple[Path, int] | None = None,
) -> int:
    """Writes `out/checkpoint-<k>`, which has learnt from nothing at or after `cutoffs[k]`, and `out/curves.json`.

    `on_progress` gets increments that sum to 1. After each epoch and slice, `on_state` gets `out/state.npz`.
    A run that finds this file resumes from it, and ends as it would have without the interruption.
    `parent` is an earlier run's folder, and how many of its first checkpoints are this run's too. They are copied, up
    to the first that is damaged, and their number is returned.
    """
    if not len(cutoffs) or list(cutoffs) != sorted(cutoffs):
        raise ValueError("cutoffs must be one or more ascending instants")
    out.mkdir(parents=True, exist_ok=True)
    state = State.resume(out / "state.npz", _digest(log, cutoffs, settings, seed))
    run = _Run(settings, seed, out, state, on_state or (lambda path: None))
    inherited = run.inherit(*parent) if parent else 0
    report = on_progress or (lambda amount: None)

    # A checkpoint's share of the progress bar is about its share of the work.
    seen = np.array([np.count_nonzero(log.purchases.time < cutoff) for cutoff in cutoffs])
    work = 1.0 + np.diff(seen, prepend=0) * (1 + settings.replay) * settings.slice_epochs
    work[0] = 1.0 + seen[0] * epoch_count(settings, seen[0])
    with torch.random.fork_rng():
        for number, (cutoff, share) in enumerate(zip(cutoffs, (work / work.sum()).tolist(), strict=True)):
            if number < state.checkpoints:
                run.restore(number)
                report(share)
                continue
            corpus = Corpus.before(cutoff, log, stores_at(cutoff), settings)
            advance = _scaled(report, share)
            with threads_for(settings.batch_size * settings.multiply_adds_a_target(len(corpus.vocabularies().store))):
                run.finish(run.walk(corpus, cutoffs[number - 1], advance) if number else run.fit(corpus, advance))
    (out / "curves.json").write_text(json.dumps(state.curves, indent=1), encoding="utf-8")
    (out / "state.npz").unlink(missing_ok=True)
    return inherited


def epoch_count(settings: ClassifierSettings, targets: int) -> int:
    if settings.target_budget is None:
        return settings.epochs
    return min(settings.epochs, max(MIN_EPOCHS, settings.target_budget // max(targets, 1)))


def learning_rate(settings: ClassifierSettings, epoch: int, epochs: int, share: float) -> float:
    """The rate once `share` of `epoch`, which counts from 0, is done."""
    if settings.decay_epochs is None:
        return _ramp(settings.learning_rate, epoch, epochs, share)
    return settings.learning_rate * 0.1 ** sum(epoch >= step for step in settings.decay_epochs)


def best_epoch(trial_mrrs: list[float | None]) -> int:
    """The last epoch with the highest trial MRR."""
    return max(range(len(trial_mrrs)), key=lambda epoch: (trial_mrrs[epoch] or 0, epoch))


@dataclass(frozen=True)
class _Run:
    settings: ClassifierSettings
    seed: int
    out: Path
    state: State
    on_state: Callable[[Path], None]

    def fit(self, corpus: Corpus, advance: Callable[[float], None]) -> Transformer:
        """Section 4.4.1: trains from scratch, and keeps the epoch that ranks held-out users' trials best."""
        settings, state = self.settings, self.state
        training, validation = (Passes.shared(targets, settings) for targets in corpus.split(self._reseed(0)))
        trainer = Trainer(Transformer(settings, corpus.vocabularies()), corpus, default_device())
        epochs = epoch_count(settings, len(training.targets))
        if state.curves:
            set_weights(trainer.model, state.weights)
            trainer.optimizer.set_moments(state.moments)
            advance(len(state.curves) / epochs)
        for epoch in range(len(state.curves), epochs):
            rate = partial(learning_rate, settings, epoch, epochs)
            loss = trainer.epoch(training.shuffled(self._reseed(1 + epoch)), rate, _scaled(advance, 1 / epochs))
            state.curves.append({"epoch": epoch + 1, "loss": loss} | trainer.validate(validation))
            state.weights, state.moments = weights_of(trainer.model), trainer.optimizer.moments()
            if best_epoch([row["mrr_new"] for row in state.curves]) == epoch:
                state.best = state.weights
            self._save()
        set_weights(trainer.model, state.best)
        return trainer.model

    def walk(self, corpus: Corpus, since: int, advance: Callable[[float], None]) -> Transformer:
        """The last checkpoint, trained further on the purchases `since` its cutoff and a sample of older ones."""
        settings, rng = self.settings, self._reseed(0)
        model = load_checkpoint(self._folder(self.state.checkpoints - 1))
        trainer = Trainer(model.grown(corpus.vocabularies(model.vocabularies)), corpus, default_device())
        is_new = corpus.log.purchases.time[corpus.targets.event] >= since
        passes, new = Passes.shared(corpus.targets, settings), np.count_nonzero(is_new)
        # A slice that is most of the corpus needs most of a full training.
        epochs = max(settings.slice_epochs, math.ceil(epoch_count(settings, len(is_new)) * new / max(len(is_new), 1)))
        for epoch in range(epochs):
            replayed = rng.random(len(passes)) * (len(is_new) - new) < settings.replay * new
            targets = corpus.targets[is_new | np.repeat(replayed, np.diff(passes.offsets))]
            rate = partial(_ramp, settings.slice_learning_rate, epoch, epochs)
            trainer.epoch(Passes.shared(targets, settings).shuffled(rng), rate, _scaled(advance, 1 / epochs))
        return trainer.model

    def finish(self, model: Transformer) -> None:
        save_checkpoint(model, self._folder(self.state.checkpoints))
        self.state.add(self._folder(self.state.checkpoints))
        self._save()

    def inherit(self, parent: Path, checkpoints: int) -> int:
        whole = 0
        with suppress(BundleError, OSError, ValueError):
            curves = json.loads((parent / "curves.json").read_bytes())
            for number in range(checkpoints):
                load_checkpoint(folder := checkpoint_folder(parent, number))
                if number == self.state.checkpoints:  # or else an earlier attempt has it
                    self.state.add(folder)
                    self.state.curves = curves
                whole += 1
        return whole

    def restore(self, number: int) -> None:
        self._folder(number).mkdir(exist_ok=True)
        for name in (DESCRIPTION, WEIGHTS):
            self.state.files[f"{number}.{name}"].tofile(self._folder(number) / name)

    def _folder(self, number: int) -> Path:
        return checkpoint_folder(self.out, number)

    def _save(self) -> None:
        self.state.save(self.out / "state.npz")
        self.on_state(self.out / "state.npz")

    def _reseed(self, part: int) -> np.random.Generator:
        """Every stretch between two saved states has its own seed, so no generator needs saving."""
        rng = np.random.default_rng([self.seed, self.state.checkpoints, part])
        torch.manual_seed(int(rng.integers(2**62)))
        return rng


def _ramp(peak: float, epoch: int, epochs: int, share: float) -> float:
    done = (epoch + share) / epochs
    return peak * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))


def _scaled(report: Callable[[float], None], scale: float) -> Callable[[float], None]:
    return lambda amount: report(amount * scale)


def _digest(log: PurchaseLog, cutoffs: Sequence[int], settings: ClassifierSettings, seed: int) -> str:
    digest = hashlib.sha256(repr(([int(cutoff) for cutoff in cutoffs], settings, seed)).encode())
    for array in (*vars(log.purchases).values(), log.user, log.purchase_type, log.history_start, log.history_end):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()

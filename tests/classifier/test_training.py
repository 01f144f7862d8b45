import json
import shutil
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch

from tests.classifier.market import (
    END,
    SMALL,
    START,
    log_of_sequences,
    logit_table,
    purchase_log,
    random_log,
    store_table,
    trained,
)
from uvr_core.classifier.checkpoint import weights_of
from uvr_core.classifier.scoring import Classifier
from uvr_core.classifier.trainer import Trainer
from uvr_core.classifier.training import train_classifier
from uvr_core.clock import DAY

CUTOFFS = [START + 20 * DAY, START + 30 * DAY, END]
QUICK = {"epochs": 15, "batch_size": 64, "learning_rate": 5e-3, "decay_epochs": None}

each_recipe = pytest.mark.parametrize("settings", SMALL.values(), ids=SMALL)
on_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="training is reproducible on a CPU only")


def train(out, settings=SMALL["default"], log=None, stores=None, cutoffs=CUTOFFS, seed=0, **callbacks):
    log, stores = log or random_log(), store_table(12, retail=4) if stores is None else stores
    train_classifier(log, lambda _: stores, cutoffs, settings, seed, out, **callbacks)
    return {str(path.relative_to(out)): path.read_bytes() for path in out.rglob("*.*")}


def last_purchases(log):
    return np.flatnonzero(np.diff(log.user, append=-1))


@each_recipe
def test_it_learns_a_pattern_that_depends_on_order(settings, tmp_path):
    # The later of two stores decides the third, so a model blind to order is right half the time. All purchases
    # fall on one hour of the week, and only the gaps give the order away.
    pairs = np.array(list(permutations(range(4), 2)) * 20)
    store, time = np.column_stack([pairs, 4 + pairs[:, 1]]), START + np.tile([0, 63, 70], len(pairs)) * DAY
    log, stores = purchase_log(np.arange(store.size) // 3, store.ravel(), time), store_table(8)
    classifier = trained(log, stores, settings, tmp_path, **QUICK, week_size=0)
    logits = logit_table(classifier, log, stores, last_purchases(log)[:12])
    assert logits[:, 4:].argmax(axis=1).tolist() == pairs[:12, 1].tolist()


@each_recipe
def test_restaurant_history_predicts_the_shop(settings, tmp_path):
    log, stores = log_of_sequences([[taste, taste, 4 + taste] for taste in range(4)] * 50), store_table(8, retail=4)
    logits = logit_table(trained(log, stores, settings, tmp_path, **QUICK), log, stores, last_purchases(log)[:4])
    assert logits[:, 4:].argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_walking_forward_learns_a_store_that_opened_after_the_first_cutoff(tmp_path):
    log, stores = log_of_sequences([[0, 2], [1, 3]] * 200), store_table(4)
    train(tmp_path, replace(SMALL["default"], **QUICK), log, stores, [START + DAY, END])
    before, after = (logit_table(Classifier.load(tmp_path / f"checkpoint-{k}"), log, stores, [1, 3]) for k in (0, 1))
    assert np.isnan(before).tolist() == [[False, False, True, True]] * 2
    assert after.argmax(axis=1).tolist() == [2, 3]


@on_cpu
@each_recipe
@pytest.mark.parametrize("number", [0, 1])
def test_nothing_from_its_cutoff_on_reaches_a_checkpoint(settings, number, tmp_path):
    log, stores = random_log(), store_table(12, retail=4)
    past = log.purchases.time < CUTOFFS[number]
    old = log.purchases[past]
    # Another future, at the cutoff itself: new users, cells and a store, which also shift the old ones' numbers.
    other_log = purchase_log(
        user=np.r_[2 * log.user[past] + 1, np.arange(100)],
        store=np.r_[old.store + 1, np.arange(100) % 3],
        time=np.r_[old.time, np.full(100, CUTOFFS[number])],
        cell=np.r_[np.rint((old.lat - 60) * 200), np.full(100, 9)],
    )
    other_stores = stores[np.r_[0, np.arange(12)]]
    other_stores.store_id[0] = "a newcomer"
    one, other = train(tmp_path / "one", settings), train(tmp_path / "other", settings, other_log, other_stores)
    for name in one:
        is_later = name.startswith("checkpoint") and name > f"checkpoint-{number + 1}"
        assert (one[name] != other[name]) == is_later, name


@on_cpu
@each_recipe
def test_the_seed_alone_decides_the_model(settings, tmp_path):
    first = train(tmp_path / "first", settings)
    generator = torch.manual_seed(123).get_state()
    assert train(tmp_path / "again", settings) == first
    assert torch.equal(torch.get_rng_state(), generator)
    assert train(tmp_path / "other", settings, seed=1)["checkpoint-0/weights.npz"] != first["checkpoint-0/weights.npz"]


@on_cpu
@each_recipe
def test_a_run_resumed_from_any_state_file_ends_the_same(settings, tmp_path):
    states = []
    whole = train(tmp_path / "whole", settings, on_state=lambda path: states.append(path.read_bytes()))
    assert len(states) == settings.epochs + len(CUTOFFS)
    assert "state.npz" not in whole
    for number, state in enumerate(states):
        out, saves, progress = tmp_path / str(number), [], []
        out.mkdir()
        (out / "state.npz").write_bytes(state)
        assert train(out, settings, on_state=saves.append, on_progress=progress.append) == whole
        assert len(saves) == len(states) - number - 1
        assert sum(progress) == pytest.approx(1)


@on_cpu
def test_a_damaged_state_or_another_runs_is_not_resumed(tmp_path):
    foreign = tmp_path / "foreign.npz"
    train(tmp_path / "other", log=random_log(seed=1), on_state=lambda path: shutil.copy(path, foreign))
    clean = train(tmp_path / "clean")
    for content in (foreign.read_bytes(), foreign.read_bytes()[:1_000]):
        (tmp_path / "clean" / "state.npz").write_bytes(content)
        assert train(tmp_path / "clean") == clean


def test_the_checkpoint_is_the_epoch_with_the_best_trial_mrr(tmp_path, monkeypatch):
    seen = []

    def validate(trainer, passes):
        seen.append(weights_of(trainer.model))
        return {"mrr_cs": len(seen), "mrr_new": [0.1, 0.3, 0.2][len(seen) - 1], "mrr_rec": len(seen)}

    monkeypatch.setattr(Trainer, "validate", validate)
    classifier = trained(random_log(), store_table(12), SMALL["default"], tmp_path, epochs=3)
    np.testing.assert_equal(weights_of(classifier.model), seen[1])


@each_recipe
def test_empty_stretches_still_give_checkpoints(settings, tmp_path):
    progress, log, stores = [], random_log(), store_table(12, retail=4)
    files = train(tmp_path, settings, cutoffs=[START, START, END, END + 1], on_progress=progress.append)
    assert sum(progress) == pytest.approx(1)
    nothing = dict.fromkeys(["loss", "mrr_cs", "mrr_new", "mrr_rec"])
    assert json.loads(files["curves.json"]) == [{"epoch": 1} | nothing, {"epoch": 2} | nothing]
    logits = [logit_table(Classifier.load(tmp_path / f"checkpoint-{k}"), log, stores) for k in range(4)]
    assert np.isnan(logits[:2]).all()
    assert np.isfinite(logits[2:]).all()
    np.testing.assert_array_equal(logits[2], logits[3])


def test_purchases_from_unlisted_stores_are_history_but_never_targets(tmp_path):
    log, stores = random_log(stores=14), store_table(12)
    stores.lat[0] = stores.lon[0] = np.nan
    logits = logit_table(trained(log, stores, SMALL["default"], tmp_path), log, stores)
    assert np.isnan(logits[:, 0]).all()
    assert np.isfinite(logits[:, 1:]).all()

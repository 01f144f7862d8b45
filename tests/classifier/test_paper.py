"""Hand-worked examples of section 4."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.classifier.market import END, SMALL, START, log_of_sequences, purchase_log, random_log, store_table
from uvr_core.classifier.corpus import Corpus
from uvr_core.classifier.inputs import Codebook
from uvr_core.classifier.settings import PAPER_RECIPES, ClassifierSettings
from uvr_core.classifier.trainer import purchase_loss
from uvr_core.classifier.training import best_epoch, epoch_count, learning_rate
from uvr_core.classifier.validation import reciprocal_ranks
from uvr_core.sequences.vocabulary import RESERVED


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_equation_6(smoothing):
    domain = torch.tensor([0, 0, 0, 1, 1])
    odds = torch.tensor([[1.0, 2, 5, 1000, 1000], [1000, 1000, 1000, 1, 3]])
    logits = odds.log().requires_grad_()
    loss = purchase_loss(logits, torch.tensor([2, 3]), torch.tensor([2.0, 1.5]), domain, smoothing)
    first = (1 - smoothing) * math.log(5 / 8) + smoothing / 3 * math.log(1 / 8 * 2 / 8 * 5 / 8)
    second = (1 - smoothing) * math.log(1 / 4) + smoothing / 2 * math.log(1 / 4 * 3 / 4)
    assert loss.item() == pytest.approx(-2 * first - 1.5 * second)
    loss.backward()
    assert not logits.grad[odds == 1000].any()


def test_a_user_with_an_unseen_store_or_cell_moves_back():
    # Users 0 and 1 train. User 2 has nothing new, 3 and 4 have a new store, and 5 has a new cell.
    user, store, cell = [0, 1, 2, 2, 3, 3, 4, 5], [0, 1, 0, 1, 2, 0, 2, 0], [0, 1, 1, 0, 0, 0, 0, 2]
    corpus = Corpus.before(END, purchase_log(user, store, START + np.arange(8), cell), store_table(3), SMALL["paper"])
    assert corpus.move_back(np.array([2, 3, 4, 5])).tolist() == [2]


def test_a_purchase_outside_every_capped_sequence_does_not_count_as_seen():
    log = log_of_sequences([[2, 1, 0, 0], [1, 0]])
    corpus = Corpus.before(END, log, store_table(3), replace(SMALL["paper"], history=1))
    assert corpus.targets.event.tolist() == [3, 5]
    assert corpus.vocabularies().store.ids.tolist() == ["s00", "s01"]
    assert corpus.move_back(np.array([1])).tolist() == []


def test_the_split_holds_out_a_tenth_of_the_users():
    corpus = Corpus.before(END, random_log(users=200), store_table(12), SMALL["default"])
    training, validation = corpus.split(np.random.default_rng(0))
    assert len(training) + len(validation) == len(corpus.targets)
    assert len(set(corpus.log.user[validation.event])) == 20
    assert set(corpus.log.user[training.event]).isdisjoint(corpus.log.user[validation.event])


def test_mrr_among_haversine_neighbours():
    # From store 0, store 3 is 4.9 km away and store 4 is 5.1 km away. Store 5 is next door, but a shop.
    stores = replace(store_table(6, retail=1), lat=60 + np.array([0, 1, 2, 4.9, 5.1, 0]) / 111.195)
    log = log_of_sequences([[0], [1, 0], [1, 0, 0], [2, 3, 4, 5]])
    codebook = Codebook.of(stores, Corpus.before(END, log, stores, SMALL["default"]).vocabularies(), 8)
    logits = np.tile([9] * RESERVED + [1.0, 2, 1, 2, 2, 2], (3, 1))
    # Stores 1 and 3 win and store 2 ties. For the trial alone, its user's store 1 is left out.
    cold_start, trial, reorder = 1 / reciprocal_ranks(logits, np.array([0, 2, 5]), log, codebook, 5.0)
    assert (cold_start, trial, reorder) == (3.5, 2.5, 3.5)
    assert 1 / reciprocal_ranks(logits * np.nan, np.array([0, 2, 5]), log, codebook, 5.0)[0] == 4


def test_the_schedule_of_v3():
    v3 = ClassifierSettings(**PAPER_RECIPES["paper"])
    rates = [learning_rate(v3, epoch, 12, 0.5) for epoch in range(epoch_count(v3, 10**8))]
    assert rates == pytest.approx([1e-3] * 4 + [1e-4] * 2 + [1e-5] + [1e-6] * 5)


def test_the_best_trial_mrr_chooses_the_epoch_or_else_the_last():
    assert best_epoch([0.1, 0.3, 0.2]) == 1
    assert best_epoch([None, None, None]) == 2


@pytest.mark.parametrize(
    "bad",
    [{"layers": 0}, {"dropout": 1.0}, {"heads": 3}, {"history": 501}, {"learning_rate": math.nan}, {"targets": "all"}],
)
def test_a_bad_setting_is_refused_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ClassifierSettings(**bad)

"""Each fast path against a plain one."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.classifier.market import END, SMALL, logit_table, random_log, store_table
from tests.classifier.reference import PaddedReference, in_stock_names, padded
from uvr_core.classifier.corpus import Corpus
from uvr_core.classifier.model import Transformer, dropout
from uvr_core.classifier.optimizer import AdamW
from uvr_core.classifier.packing import Passes, first_fit, pack, window_start
from uvr_core.classifier.scoring import Classifier
from uvr_core.classifier.trainer import Trainer

CPU = torch.device("cpu")


@pytest.mark.parametrize("daily", [False, True])
@pytest.mark.parametrize(
    "settings",
    [SMALL["paper"], replace(SMALL["paper"], targets="every"), SMALL["default"], replace(SMALL["default"], layers=3)],
    ids=["paper", "paper-every", "default", "default-deep"],
)
def test_packed_outputs_and_gradients_equal_the_stock_encoder(settings, daily):
    torch.manual_seed(0)
    settings = replace(settings, dropout=0.0, inner_dropout=0.0, unknown_dropout=0.0)
    corpus = Corpus.before(END, random_log(users=25, days=10, daily=daily), store_table(12, retail=4), settings)
    model = Transformer(settings, corpus.vocabularies())
    with torch.no_grad():
        for parameter in model.parameters():  # some start at zero, which would hide their part
            parameter += torch.randn_like(parameter) / 10
    reference, trainer = PaddedReference(model), Trainer(model, corpus, CPU)
    passes = Passes.shared(corpus.targets, settings).shuffled(np.random.default_rng(0))
    assert (len(passes) < len(passes.targets)) == settings.causal

    fast = model(trainer.events, pack(passes, settings.causal, CPU), trainer.candidates)[:, 3:]
    plain = reference(trainer.events, *padded(passes.targets, settings.history + 1), trainer.candidates.place)[:, 3:]
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)

    direction = torch.randn_like(fast) / len(fast)
    for logits in (fast, plain):
        logits.backward(direction)
    gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
    gradients |= {f"stock.{name}": value for name, value in in_stock_names(gradients, settings.layers).items()}
    expected = {name: parameter.grad for name, parameter in reference.rest.named_parameters()}
    expected = {name: value for name, value in expected.items() if not name.startswith("layers") or "fade" in name}
    expected |= {f"stock.{name}": parameter.grad for name, parameter in reference.encoder.named_parameters()}
    torch.testing.assert_close({name: gradients[name] for name in expected}, expected, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        *SMALL.values(),
        replace(SMALL["default"], layers=3, attention="bidirectional"),
        replace(SMALL["default"], layers=1, copy_head=False, cell_size=0),
    ],
    ids=[*SMALL, "deep", "shallow"],
)
def test_one_request_in_numpy_equals_a_batch_in_torch(settings):
    torch.manual_seed(0)
    log, stores = random_log(users=12), store_table(12, retail=4)
    model = Transformer(settings, Corpus.before(END, log, stores[:10], settings).vocabularies()).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) / 5
    classifier = Classifier(model, CPU)
    alone = [logit_table(classifier, log, stores, [event])[0] for event in range(len(log.user))]
    np.testing.assert_allclose(alone, logit_table(classifier, log, stores), atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_packed_pieces_never_overlap_and_leave_little_padding(seed):
    length = np.minimum(np.random.default_rng(seed).geometric(0.1, 256), 51)
    row, column = first_fit(length)
    covered = np.zeros((row.max() + 1, length.max()), dtype=int)
    for r, c, size in zip(row, column, length, strict=True):
        covered[r, c : c + size] += 1
    assert covered.max() == 1
    assert covered.sum() == length.sum() > 0.97 * covered.size


def test_a_full_window_drops_a_stride_at_once():
    end = 100 + np.array([0, 8, 9, 10, 11, 12, 500, 501, 9_000])
    start = np.full(len(end), 100)
    assert (end - window_start(start, end, SMALL["default"])).tolist() == [0, 8, 6, 7, 8, 6, 8, 8, 8]
    assert (end - window_start(start, end, SMALL["paper"])).tolist() == [0, 8, 8, 8, 8, 8, 8, 8, 8]


def test_dropout_drops_its_share_afresh_and_keeps_the_mean():
    torch.manual_seed(0)
    ones = torch.ones(401, 499)
    dropped = dropout(ones, 0.1, training=True)
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert dropped.mean() == pytest.approx(1, abs=0.003)
    assert not torch.equal(dropped, dropout(ones, 0.1, training=True))
    assert torch.equal(dropout(ones, 0.1, training=False), ones)


def test_the_optimiser_steps_as_torchs_adamw():
    ours, inputs = torch.nn.Linear(3, 2), torch.randn(5, 3)
    theirs = copy.deepcopy(ours)
    optimizer, stock = AdamW(ours, 0.15), torch.optim.AdamW(theirs.parameters(), lr=0.1, weight_decay=0.15)
    for _ in range(3):
        optimizer.step(ours(inputs).square().sum(), 0.1)
        theirs(inputs).square().sum().backward()
        stock.step()
        stock.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())

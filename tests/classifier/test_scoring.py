import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.classifier.market import (
    END,
    SMALL,
    log_of_sequences,
    logit_table,
    random_log,
    sessions,
    store_table,
    trained,
)
from uvr_core.classifier.corpus import Corpus
from uvr_core.classifier.packing import Passes, pack
from uvr_core.classifier.scoring import Classifier
from uvr_core.classifier.trainer import Trainer
from uvr_core.errors import BundleError
from uvr_core.sequences.ragged import offsets_of
from uvr_core.sequences.vocabulary import RESERVED

LOG, STORES = random_log(), store_table(12, retail=4)


@pytest.fixture(scope="module", params=SMALL)
def classifier(request, tmp_path_factory):
    return trained(LOG, STORES, SMALL[request.param], tmp_path_factory.mktemp("classifier"), batch_size=32)


@pytest.mark.parametrize(
    "log",
    [LOG, random_log(days=5, daily=True), log_of_sequences([np.random.default_rng(0).integers(12, size=520)])],
    ids=["live", "daily", "longer than a request carries"],
)
def test_scoring_sees_what_training_saw(classifier, log):
    settings = replace(classifier.model.settings, targets="every")
    corpus = Corpus.before(END, log, STORES, settings)
    trainer = Trainer(classifier.model, corpus, classifier.device)
    layout = pack(Passes.shared(corpus.targets, settings), settings.causal, classifier.device)
    in_training = classifier.model(trainer.events, layout, trainer.candidates).detach()[:, RESERVED:]
    np.testing.assert_allclose(logit_table(classifier, log, STORES), in_training, atol=1e-5)


def test_logits_depend_on_neither_batch_mates_nor_other_candidates_nor_threads(classifier):
    bound, rng = classifier.bind(STORES), np.random.default_rng(0)
    together = logit_table(classifier, LOG, STORES)
    slates = [rng.permutation(12)[: rng.integers(5)] for _ in together]

    def score(events):
        chosen = [slates[event] for event in events]
        batch = sessions(LOG, STORES, events)
        return bound.logits(replace(batch, store=np.concatenate(chosen), slate_offsets=offsets_of([*map(len, chosen)])))

    expected = np.concatenate([row[slate] for row, slate in zip(together, slates, strict=True)])
    with ThreadPoolExecutor(4) as pool:
        alone = np.concatenate(list(pool.map(score, np.arange(len(slates))[:, None])))
    assert alone.dtype == np.float32
    np.testing.assert_allclose(alone, expected, atol=1e-5)
    np.testing.assert_allclose(score(range(len(slates))), expected, atol=1e-5)


def test_a_batch_may_be_empty(classifier):
    assert classifier.bind(STORES).logits(sessions(LOG, STORES, [])).shape == (0,)


def test_a_checkpoint_reads_a_catalogue_in_any_order(classifier):
    order = np.random.default_rng(0).permutation(12)
    log = replace(LOG, purchases=replace(LOG.purchases, store=order.argsort()[LOG.purchases.store]))
    expected = logit_table(classifier, LOG, STORES)[:, order]
    np.testing.assert_allclose(logit_table(classifier, log, STORES[order]), expected, atol=1e-5)


def test_unknown_ids(classifier):
    # Row 12 is a new store with a new product line, row 13 is not listed yet, and 99 is past the catalogue.
    stores = STORES[np.r_[np.arange(12), 0, 0]]
    stores.store_id[12:], stores.product_line[12:] = ["new", "unlisted"], ["flowers", ""]
    stores.lat[13] = stores.lon[13] = np.nan
    batch = sessions(log_of_sequences([[12, 1], [13, 1], [99, 1], [0, 1]]), stores, [1, 3, 5, 7])
    context = replace(batch.context, cell=batch.context.cell | 77 << 24)
    batch = replace(batch, context=context, store=np.tile([1, 12, 13, 99], 4), slate_offsets=np.arange(5) * 4)
    logits = classifier.bind(stores).logits(batch).reshape(4, 4)
    assert np.isnan(logits).tolist() == [[False, True, True, True]] * 4
    np.testing.assert_allclose(logits[1:3, 0], logits[0, 0], atol=1e-5)
    assert abs(logits[3, 0] - logits[0, 0]) > 1e-4


def test_the_default_recipe_trains_its_unknown_tokens(tmp_path):
    tables = trained(LOG, STORES, SMALL["default"], tmp_path).model.embed.tables
    assert all(tables[field][0].any() for field in ("store", "product_line", "cell"))


def test_a_damaged_or_newer_checkpoint_is_refused(tmp_path):
    trained(LOG, STORES, SMALL["default"], tmp_path)
    folder = tmp_path / "checkpoint-0"
    (folder / "weights.npz").write_bytes((folder / "weights.npz").read_bytes()[:500])
    with pytest.raises(BundleError, match="not a readable classifier"):
        Classifier.load(folder)
    (folder / "classifier.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(BundleError, match="newer release"):
        Classifier.load(folder)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("settings", SMALL.values(), ids=SMALL)
def test_cuda_scores_as_the_cpu_does_and_trains_without_waiting_for_the_host(settings, tmp_path):
    on_cpu = trained(LOG, STORES, settings, tmp_path)
    on_gpu = Classifier.load(tmp_path / "checkpoint-0")
    np.testing.assert_allclose(logit_table(on_gpu, LOG, STORES), logit_table(on_cpu, LOG, STORES), atol=1e-4)

    corpus = Corpus.before(END, LOG, STORES, settings)
    trainer, passes = Trainer(on_gpu.model.train(), corpus, on_gpu.device), Passes.shared(corpus.targets, settings)
    first = trainer.step(passes, 1e-3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [trainer.step(passes, 1e-3) for _ in range(20)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses[-1] < first


def test_a_classifier_of_one_domain_does_not_read_the_others_purchases(tmp_path):
    mixed = [0, 9, 1, 10, 2, 11, 3]
    own = log_of_sequences([[store for store in mixed if store < 8]] * 4)
    siloed = trained(own, STORES, SMALL["default"], tmp_path).bind(STORES)
    batch = sessions(log_of_sequences([mixed]), STORES, [6])
    kept = batch.purchases.store < 8
    without = replace(batch, purchases=batch.purchases[kept], purchase_offsets=np.array([0, kept.sum()]))
    nothing = replace(batch, purchases=batch.purchases[:0], purchase_offsets=np.array([0, 0]))
    np.testing.assert_array_equal(siloed.logits(batch), siloed.logits(without))
    assert np.nanmax(np.abs(siloed.logits(batch) - siloed.logits(nothing))) > 0.01

"""Small hand-made purchase logs, and sessions that replay them."""

from dataclasses import fields, replace

import numpy as np

from uvr_core.classifier.scoring import Classifier
from uvr_core.classifier.settings import PAPER_RECIPES, ClassifierSettings
from uvr_core.classifier.training import train_classifier
from uvr_core.clock import DAY, HOUR, Clock
from uvr_core.sequences.batch import MAX_PURCHASES, PurchaseLog, SessionBatch, StoreTable
from uvr_core.sequences.events import Clicks, Context, Purchases
from uvr_core.sequences.ragged import ranges
from uvr_core.terms import CS, NEW, REC

START = 20_000 * DAY
END = START + 1_000 * DAY

_SMALL = {"layers": 2, "heads": 2, "width": 32, "feed_forward": 48, "store_size": 32, "history": 8, "epochs": 2}
SMALL = {
    "default": ClassifierSettings(**_SMALL, history_stride=3),
    "paper": ClassifierSettings(**PAPER_RECIPES["paper"] | _SMALL),
}


def store_table(count, retail=0):
    """Stores about 100 m apart on a line going north. The last `retail` of them are shops."""
    domain = (np.arange(count) >= count - retail).astype(np.int8)
    return StoreTable(
        store_id=np.array([f"s{number:02}" for number in range(count)], dtype=object),
        domain=domain,
        product_line=np.array(["meals", "grocery"], dtype=object)[domain],
        lat=60 + np.arange(count) / 1_000,
        lon=np.full(count, 25.0),
    )


def purchase_log(user, store, time, cell=None, daily=False):
    """`cell` is a small number. With `daily`, a purchase sees only those of earlier days."""
    order = np.lexsort((time, user))
    cell = np.zeros(len(order), dtype=np.int64) if cell is None else cell
    user, store, time, cell = (np.asarray(column, dtype=np.int64)[order] for column in (user, store, time, cell))
    calendar = Clock("UTC").calendar(time)
    purchases = Purchases(
        time=time,
        week=calendar.week,
        minute_of_week=calendar.minute_of_week,
        lat=60 + cell / 200,
        lon=np.full(len(time), 25.01),
        cell=0x880000000_1FFFFF | cell << 24,
        store=store,
        basket_value=np.full(len(time), np.nan),
    )
    start = user.searchsorted(user)
    before, visible = (
        np.array([first + np.sum(time[first:i] < limit[i]) for i, first in enumerate(start)], dtype=np.int64)
        for limit in (time, time - time % DAY if daily else time)
    )
    kind = [CS if b == a else REC if s in store[a:b] else NEW for a, b, s in zip(start, before, store, strict=True)]
    return PurchaseLog(purchases, user, np.array(kind, dtype=np.int8), start, visible)


def random_log(users=60, stores=12, days=40, seed=0, daily=False):
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), rng.geometric(1 / 6, users))
    time = START + rng.integers(days * 24, size=len(user)) * HOUR
    return purchase_log(user, rng.integers(stores, size=len(user)), time, rng.integers(5, size=len(user)), daily)


def log_of_sequences(sequences):
    """A user for each list of stores, buying once a day."""
    rows = [(user, store, START + day * DAY) for user, row in enumerate(sequences) for day, store in enumerate(row)]
    return purchase_log(*np.array(rows).T)


def sessions(log, stores, events=None):
    """The request before each purchase in `events`, with every store in its slate."""
    events = np.arange(len(log.user)) if events is None else np.asarray(events, dtype=np.int64)
    end = log.history_end[events]
    past, offsets = ranges(np.maximum(log.history_start[events], end - MAX_PURCHASES), end)
    nothing = np.empty(0, dtype=np.int64)
    return SessionBatch(
        context=Context(*(getattr(log.purchases, field.name)[events] for field in fields(Context))),
        domain=stores.domain.take(log.purchases.store[events], mode="clip"),
        purchases=log.purchases[past],
        purchase_offsets=offsets,
        clicks=Clicks(nothing, nothing),
        click_offsets=np.zeros(len(events) + 1, dtype=np.int64),
        store=np.tile(np.arange(len(stores)), len(events)),
        slate_offsets=np.arange(len(events) + 1) * len(stores),
        slate_columns={},
    )


def trained(log, stores, settings, out, **changes):
    train_classifier(log, lambda _: stores, [END], replace(settings, **changes), 0, out)
    return Classifier.load(out / "checkpoint-0", "cpu")


def logit_table(classifier, log, stores, events=None):
    return classifier.bind(stores).logits(sessions(log, stores, events)).reshape(-1, len(stores))

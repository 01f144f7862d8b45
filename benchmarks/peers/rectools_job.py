"""Trains a RecTools model and scores candidates with it. It runs in the peers' environment, and imports no UVR.

    python rectools_job.py MODEL SETTINGS_AS_JSON SEED INPUTS.npz OUT.npz

`scores` in the output has a row for each of the settings' `stops`, which are epochs or trees, and a column for each
candidate. `seconds` is the CPU time that training took to reach each stop.
"""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostRanker
from pytorch_lightning import seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.dataset.context import get_context
from rectools.models import HSTUModel, SASRecModel
from rectools.models.ranking import CatBoostReranker, PerUserNegativeSampler

LONGEST_HISTORY = 50
SESSIONS_AT_ONCE = 2000

Arrays = dict[str, np.ndarray]
Stops = Iterator[tuple[np.ndarray, float]]


def sequence_model(name: str, settings: dict[str, Any], inputs: Arrays) -> Stops:
    """SASRec or HSTU, with the stores' tags as item features."""
    orders = _interactions(inputs["order_user"], inputs["order_store"], inputs["order_time"])
    tags = pd.DataFrame({"id": inputs["tagged_store"], "feature": "tag", "value": inputs["tag"]})
    tags = tags[tags["id"].isin(orders[Columns.Item])]
    dataset = Dataset.construct(orders, item_features_df=tags if len(tags) else None, cat_item_features=["tag"])
    # Sequences are padded to this length, and training reads only this many of a user's latest orders.
    length = int(np.clip(orders[Columns.User].value_counts().quantile(0.99), 10, LONGEST_HISTORY))
    stops, seconds = settings.pop("stops"), 0.0
    model = {"sasrec": SASRecModel, "hstu": HSTUModel}[name](session_max_len=length, **settings)
    for epochs in np.diff(stops, prepend=0).tolist():
        began = time.process_time()
        model.fit_partial(dataset, min_epochs=epochs, max_epochs=epochs)
        seconds += time.process_time() - began
        yield _sequence_scores(model, inputs), seconds


def reranker(settings: dict[str, Any], inputs: Arrays, seed: int) -> Stops:
    """The second stage of `CandidateRankingModel`, with a session where that has a user."""
    began = time.process_time()
    train = _features(inputs, "train").assign(**{Columns.Target: inputs["train_purchased"].astype(int)})
    train = train[train.groupby(Columns.User)[Columns.Target].transform("any")]
    train = PerUserNegativeSampler(settings.pop("negatives"), seed).sample_negatives(train)
    stops = settings.pop("stops")
    trees = CatBoostRanker(iterations=stops[-1], random_seed=seed, verbose=False, allow_writing_files=False, **settings)
    CatBoostReranker(trees).fit(train)
    seconds = time.process_time() - began
    test = _features(inputs, "test").drop(columns=Columns.UserItem)
    for stop in stops:
        yield trees.predict(test, ntree_end=stop), seconds * stop / stops[-1]


def _sequence_scores(model: SASRecModel | HSTUModel, inputs: Arrays) -> np.ndarray:
    """Each session stands in as a user, whose interactions are the orders before it. NaN where it has no answer."""
    session, store = inputs["session"], inputs["store"]
    past = _interactions(inputs["past_session"], inputs["past_store"], inputs["past_time"])
    past = past[past[Columns.Item].isin(model.data_preparator.get_known_item_ids())]
    scores = np.full(len(store), np.nan, dtype=np.float32)
    stores = max(store.max(), inputs["order_store"].max()) + 1
    for part, histories in past.groupby(past[Columns.User] // SESSIONS_AT_ONCE):
        first, asked = part * SESSIONS_AT_ONCE, histories[Columns.User].unique()
        now = get_context(_interactions(asked, 0, inputs["session_time"][asked]))
        context = now if model.require_recommend_context else None
        found = model.recommend(
            asked, Dataset.construct(histories), int(stores), filter_viewed=False, add_rank_col=False, context=context
        )
        table = np.full((SESSIONS_AT_ONCE, stores), np.nan, dtype=np.float32)
        table[found[Columns.User].to_numpy(int) - first, found[Columns.Item].to_numpy(int)] = found[Columns.Score]
        rows = session // SESSIONS_AT_ONCE == part
        scores[rows] = table[session[rows] - first, store[rows]]
    return scores


def _interactions(user: np.ndarray, store: np.ndarray | int, microseconds: np.ndarray) -> pd.DataFrame:
    moment = pd.to_datetime(microseconds, unit="us")
    return pd.DataFrame({Columns.User: user, Columns.Item: store, Columns.Weight: 1.0, Columns.Datetime: moment})


def _features(inputs: Arrays, window: str) -> pd.DataFrame:
    """Each first-stage score and the distance, and the rank of each within its slate."""
    rows = pd.DataFrame({Columns.User: inputs[f"{window}_session"], Columns.Item: inputs[f"{window}_store"]})
    for name in ("sasrec", "popularity", "km"):
        rows[name] = inputs[f"{window}_{name}"]
        rows[f"{name}_rank"] = rows.groupby(Columns.User)[name].rank(ascending=False)
    return rows


def main(name: str, settings_json: str, seed: str, inputs_path: str, out: str) -> None:
    seed_everything(int(seed), verbose=False)
    settings, inputs = json.loads(settings_json), dict(np.load(inputs_path))
    stops = reranker(settings, inputs, int(seed)) if name == "reranker" else sequence_model(name, settings, inputs)
    scores, seconds = zip(*stops, strict=True)
    np.savez(out, scores=np.array(scores, dtype=np.float32), seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])

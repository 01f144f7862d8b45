"""A trained model for collections, in memory and on disk: a description as JSON, and arrays."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel

from uvr_core.features.market import Market
from uvr_core.ranker.base import BaseScore
from uvr_core.scorer import Scores
from uvr_core.sequences.vocabulary import UNKNOWN, Vocabulary
from uvr_core.two_tower.inputs import PERFORMANCE, Layout, Shelf
from uvr_core.two_tower.lexicon import Lexicon
from uvr_core.two_tower.model import FUNNEL, TwoTower
from uvr_core.two_tower.placing import Placing
from uvr_core.two_tower.tags import CollectionBatch

DESCRIPTION = "towers.json"
ARRAYS = "towers.npz"
MATCH = "tower_match"  # the towers' dot product


class _Description(BaseModel):
    layout: Layout
    steps: list[str]
    width: int
    view_weight: float
    store_ids: list[str]
    lexicon: dict[str, dict[str, int]]
    placing: Placing = Placing()


@dataclass(frozen=True)
class Towers:
    model: TwoTower
    layout: Layout
    lexicon: Lexicon
    vocabulary: Vocabulary
    steps: list[str]  # of FUNNEL, those that had labels
    placing: Placing

    @property
    def features(self) -> list[str]:
        """The columns of `Scores.features`. Those after the pair features are terms of the score."""
        return [*self.layout.pair_features, MATCH, *self.placing.names]

    def bind(self, market: Market) -> "BoundTowers":
        return BoundTowers(self, Shelf(market, self.layout, self.lexicon, self.vocabulary))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        lexicon = vars(self.lexicon).copy()
        arrays = {name: tensor.numpy() for name, tensor in self.model.state_dict().items()}
        np.savez(folder / ARRAYS, allow_pickle=False, lexicon=lexicon.pop("vectors"), **arrays)
        description = _Description(
            layout=self.layout,
            steps=self.steps,
            width=self.model.width,
            view_weight=self.model.view_weight,
            store_ids=self.vocabulary.ids.tolist(),
            lexicon=lexicon,
            placing=self.placing,
        )
        (folder / DESCRIPTION).write_text(description.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """From the folder of an opened bundle, whose checksums and format version vouch for the files."""
        saved = _Description.model_validate_json((folder / DESCRIPTION).read_bytes())
        with np.load(folder / ARRAYS) as arrays:
            lexicon = Lexicon(arrays["lexicon"], **saved.lexicon)
            tensors = {name: torch.from_numpy(arrays[name]) for name in arrays if name != "lexicon"}
        vocabulary = Vocabulary(np.array(saved.store_ids, dtype=object))
        pair = BaseScore({name.removeprefix("pair."): tensor for name, tensor in tensors.items()})
        numbers = len(PERFORMANCE) + len(saved.layout.store_columns)
        with torch.random.fork_rng(devices=[]):
            model = TwoTower(pair, numbers, len(vocabulary), saved.width, saved.view_weight)
        model.load_state_dict(tensors)
        return cls(model, saved.layout, lexicon, vocabulary, saved.steps, saved.placing)


class BoundTowers:
    """A model with one market's store vectors, computed once."""

    @torch.inference_mode()
    def __init__(self, towers: Towers, shelf: Shelf) -> None:
        self._model, self._steps, self._shelf = towers.model, towers.steps, shelf
        self._placing = towers.placing
        self._stores_SD = towers.model.store_vectors(shelf.stores)

    @torch.inference_mode()
    def score(self, batch: CollectionBatch, *, with_chances: bool = False) -> Scores:
        """Ranking needs no chances."""
        requests, chances = self._shelf.requests(batch), {}
        pairs_RI = self._model.pair.inputs(requests.pairs)
        score, match = self._model(self._stores_SD, requests, pairs_RI)
        if with_chances:
            funnel = -np.expm1(self._model.heads(score, requests, pairs_RI).log_miss.numpy())
            chances = {step: funnel[:, FUNNEL.index(step)] for step in self._steps}
        is_new = self._shelf.stores.code[requests.candidates.store] == UNKNOWN
        terms = self._placing.terms(score.numpy(), requests)
        features = np.concatenate([requests.pairs.T, np.array([match.numpy(), *terms], dtype=np.float32)]).T
        ranker = sum(terms, score.numpy().astype(np.float64))
        return Scores(ranker, np.where(is_new, np.nan, match.numpy()), features, chances)

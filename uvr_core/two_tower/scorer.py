"""The scorer of a bundle for collections."""

from typing import cast

import numpy as np

from uvr_core.features.market import Market
from uvr_core.registry.bundle import Bundle
from uvr_core.scorer import BundleScorer, Scorer, Scores
from uvr_core.sequences.batch import SessionBatch
from uvr_core.terms import COLLECTIONS
from uvr_core.two_tower.aboutness import TAG_FEATURES
from uvr_core.two_tower.placing import SPECIALIST_LIFT, TRIAL_BONUS
from uvr_core.two_tower.tags import CollectionBatch
from uvr_core.two_tower.trained import MATCH, BoundTowers, Towers


class CollectionScorer(BundleScorer[BoundTowers]):
    """Takes CollectionBatches. A store or a tag that is newer than the model is ranked on what is known."""

    def __init__(self, bundle: Bundle, *, with_chances: bool = False) -> None:
        super().__init__(bundle, own_features=(*TAG_FEATURES, MATCH, TRIAL_BONUS, SPECIALIST_LIFT))
        self._with_chances = with_chances
        self.towers = Towers.load(bundle.towers)
        self._store_columns = self.towers.layout.store_columns

    def score(self, batch: SessionBatch, market: Market) -> Scores:
        return self.prepare(market).score(cast(CollectionBatch, batch), with_chances=self._with_chances)

    def contributions(self, features: np.ndarray) -> np.ndarray:
        pairs, terms = np.hsplit(features, [len(self.towers.layout.pair_features)])
        return np.hstack([self.towers.model.pair.contributions(pairs), terms])

    def _bind(self, market: Market) -> BoundTowers:
        return self.towers.bind(market)


def scorer_for(bundle: Bundle, threads: int = -1) -> Scorer | CollectionScorer:
    return CollectionScorer(bundle) if bundle.manifest.domain == COLLECTIONS else Scorer(bundle, threads)

"""The one scorer. Evaluation, `uvr score`, the MLflow model and the server all rank through it."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from uvr_core.classifier.scoring import BoundClassifier, Classifier
from uvr_core.errors import BundleError
from uvr_core.features.candidates import Candidates
from uvr_core.features.definitions import FEATURES
from uvr_core.features.market import Market
from uvr_core.features.matrix import SLATE_PREFIX, STORE_PREFIX, feature_matrix
from uvr_core.ranker.model import Ranker
from uvr_core.registry.bundle import Bundle
from uvr_core.sequences.batch import SessionBatch

Bound = TypeVar("Bound")


@dataclass(frozen=True)
class Scores:
    """A value, or a row, for each candidate."""

    ranker: np.ndarray  # higher is better; comparable within a session only
    logits: np.ndarray  # the classifier's, or the towers' dot product; NaN for a store that it never saw
    features: np.ndarray
    chances: dict[str, np.ndarray] = field(default_factory=dict)  # the towers', by step of the funnel


class BundleScorer(ABC, Generic[Bound]):
    """A loaded bundle of either kind. `Bound` is what it computes once for each market."""

    def __init__(self, bundle: Bundle, own_features: Collection[str] = ()) -> None:
        self.manifest = bundle.manifest
        names = self.manifest.features
        built_in = (name for name in names if not name.startswith((STORE_PREFIX, SLATE_PREFIX)))
        if unknown := [name for name in built_in if name not in FEATURES and name not in own_features]:
            raise BundleError(f"{bundle.folder}: features {', '.join(unknown)} need a newer release of UVR")
        self._store_columns = [name.removeprefix(STORE_PREFIX) for name in names if name.startswith(STORE_PREFIX)]
        self._bound: tuple[Market, Bound] | None = None

    def prepare(self, market: Market) -> Bound:
        """Readies the scorer for a market. Raises BundleError if that lacks a store column which the model uses."""
        bound = self._bound
        if bound is None or bound[0] is not market:
            if missing := [column for column in self._store_columns if column not in market.catalogue.numbers]:
                raise BundleError(
                    f"the {self.manifest.country} {self.manifest.domain} model of {self.manifest.as_of} needs "
                    f"the store column {', '.join(missing)}, which the stores of {market.day} lack"
                )
            bound = self._bound = market, self._bind(market)
        return bound[1]

    @abstractmethod
    def score(self, batch: SessionBatch, market: Market) -> Scores: ...

    @abstractmethod
    def contributions(self, features: np.ndarray) -> np.ndarray:
        """For rows of `Scores.features`, each feature's part in the score, which is their sum plus a constant."""

    @abstractmethod
    def _bind(self, market: Market) -> Bound: ...


AnyScorer = BundleScorer[Any]


class Scorer(BundleScorer[BoundClassifier]):
    """A domain's. An unknown user gets the cold-start prior, and an unknown store is ranked on what is known."""

    def __init__(self, bundle: Bundle, threads: int = -1) -> None:
        super().__init__(bundle)
        self._threads = threads
        self._classifier = Classifier.load(bundle.classifier, device="cpu")
        self._ranker = Ranker.load(bundle.ranker)

    def score(self, batch: SessionBatch, market: Market) -> Scores:
        logits = self.prepare(market).logits(batch)
        features = feature_matrix(Candidates(batch, market, logits), self.manifest.features)
        return Scores(self._ranker.predict(features), logits, features)

    def contributions(self, features: np.ndarray) -> np.ndarray:
        return self._ranker.contributions(features, self._threads)

    def _bind(self, market: Market) -> BoundClassifier:
        return self._classifier.bind(market.catalogue.table)

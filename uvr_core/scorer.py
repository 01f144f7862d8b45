"""The one scorer. Evaluation, `uvr score`, the MLflow model and the server all rank through it."""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Scores:
    """A value, or a row, for each candidate."""

    ranker: np.ndarray  # higher is better; comparable within a session only
    logits: np.ndarray  # NaN for a store that the classifier never saw
    features: np.ndarray


class Scorer:
    """A loaded bundle. An unknown user gets the cold-start prior, and an unknown store is ranked on what is known."""

    def __init__(self, bundle: Bundle, threads: int = -1) -> None:
        self.manifest = bundle.manifest
        built_in = (name for name in self.manifest.features if not name.startswith((STORE_PREFIX, SLATE_PREFIX)))
        if unknown := [name for name in built_in if name not in FEATURES]:
            raise BundleError(f"{bundle.folder}: features {', '.join(unknown)} need a newer release of UVR")
        self._threads = threads
        self._classifier = Classifier.load(bundle.classifier, device="cpu")
        self._ranker = Ranker.load(bundle.ranker)
        self._bound: tuple[Market, BoundClassifier] | None = None

    def prepare(self, market: Market) -> BoundClassifier:
        """Readies the scorer for a market. Raises BundleError if that lacks a store column which the ranker uses."""
        bound = self._bound
        if bound is None or bound[0] is not market:
            needed = [
                name.removeprefix(STORE_PREFIX) for name in self.manifest.features if name.startswith(STORE_PREFIX)
            ]
            if missing := [column for column in needed if column not in market.catalogue.numbers]:
                raise BundleError(
                    f"the {self.manifest.country} {self.manifest.domain} model of {self.manifest.as_of} needs "
                    f"the store column {', '.join(missing)}, which the stores of {market.day} lack"
                )
            bound = self._bound = market, self._classifier.bind(market.catalogue.table)
        return bound[1]

    def score(self, batch: SessionBatch, market: Market) -> Scores:
        logits = self.prepare(market).logits(batch)
        features = feature_matrix(Candidates(batch, market, logits), self.manifest.features)
        return Scores(self._ranker.predict(features, self._threads), logits, features)

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """For rows of `Scores.features`, each feature's part in the score, which is their sum plus a constant."""
        return self._ranker.contributions(features, self._threads)

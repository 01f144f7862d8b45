"""Ranks live requests: one bundle against the online store. The server and the MLflow model both call this."""

import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from uvr_core.errors import BundleError
from uvr_core.features.matrix import SLATE_PREFIX
from uvr_core.registry.bundle import Bundle
from uvr_core.serving.batch import StoreNumbers, session_batch
from uvr_core.serving.messages import Contribution, RankedStore, Ranking, RankRequest, RequestError
from uvr_core.serving.store import OnlineStore, View
from uvr_core.terms import COLLECTIONS, Scope
from uvr_core.two_tower.scorer import scorer_for
from uvr_core.two_tower.tags import CollectionBatch

MAIN_CONTRIBUTIONS = 5
OTHER_DOMAIN_PENALTY = 1000


class LiveRanker:
    """One country's model for one domain, or for collections. Threads may share it.

    ranker = LiveRanker.champion("FIN", "restaurant")
    ranker.rank(user_id="u1", lat=60.17, lon=24.94, limit=10)
    """

    def __init__(self, bundle: Bundle, version: int | None = None, store: OnlineStore | None = None) -> None:
        self.manifest = bundle.manifest
        self.version = version
        self._store = store or OnlineStore.open()
        self._scorer = scorer_for(bundle, threads=1)
        self._slate_features = [
            name.removeprefix(SLATE_PREFIX) for name in self.manifest.features if name.startswith(SLATE_PREFIX)
        ]

    @classmethod
    def champion(cls, country: str, domain: Scope) -> Self:
        """The model that is the champion now. It follows new snapshots and events, but not the alias."""
        from uvr_core.registry.models import Registry  # MLflow is slow to import

        registry = Registry()
        version = registry.version(country, domain, "champion")
        if version is None:
            raise BundleError(f"{country} has no {domain} champion: a retrain that passes the gate makes one")
        with tempfile.TemporaryDirectory(prefix="uvr-champion-") as folder:
            return cls(registry.download(country, domain, version, Path(folder, "bundle")), version)

    def rank(self, **fields: Any) -> Ranking:
        """Takes the fields of a RankRequest. The model's own country and domain may be left out."""
        own = {"country": self.manifest.country}
        if self.manifest.domain != COLLECTIONS:
            own["domain"] = self.manifest.domain
        try:
            request = RankRequest.model_validate(own | fields)
        except ValidationError as error:
            raise RequestError.of(error) from None
        if any(getattr(request, name) != value for name, value in own.items()):
            raise RequestError(f"this model ranks only the {own.get('domain', 'tagged')} stores of {own['country']}")
        return self.answer(request)

    def answer(self, request: RankRequest, view: View | None = None) -> Ranking:
        view = view or self._store.view(request.country, request.user_id)
        numbers = StoreNumbers(view.snapshot)
        batch = session_batch(request, view, numbers, self.manifest.history_lag, self._slate_features)
        if self.manifest.domain == COLLECTIONS:
            if request.tag is None:
                raise RequestError("tag: the model for collections needs one")
            batch = CollectionBatch.of(batch, [request.tag])
        scores = self._scorer.score(batch, view.snapshot.market)
        # The model has never compared stores of two domains, so its score for one of the other means nothing.
        other_domain = view.snapshot.is_of_another_domain(batch.store, batch.domain[0])
        scores.ranker[other_domain] -= OTHER_DOMAIN_PENALTY
        best = np.argsort(-scores.ranker, kind="stable")[: request.limit and min(request.limit, len(batch.store))]
        stores: list[RankedStore] = [
            {"store_id": store_id, "score": score}
            for store_id, score in zip(numbers.ids(batch.store[best]), scores.ranker[best].tolist(), strict=True)
        ]
        if request.explain and stores:
            for store, contributions in zip(stores, self._explanations(scores.features[best]), strict=True):
                store["contributions"] = contributions
        ranking: Ranking = {
            "model_version": self.version,
            "snapshot": view.snapshot.head.as_of.isoformat(),
            "degraded": view.degraded,
            "stores": stores,
        }
        if other_domain.any():
            ranking["other_domain"] = numbers.ids(batch.store[other_domain])
        if self.manifest.domain == COLLECTIONS:
            ranking["model"] = COLLECTIONS
        # Neither is an error, since the features that a model reads may change with any promotion.
        given = {"store_id"}.union(
            *(candidate for candidate in request.candidates or () if isinstance(candidate, dict))
        )
        if missing := [name for name in self._slate_features if name not in given]:
            ranking["missing_features"] = missing
        if ignored := sorted(given.difference(["store_id"], self._slate_features)):
            ranking["ignored_features"] = ignored
        return ranking

    def _explanations(self, features: np.ndarray) -> list[list[Contribution]]:
        parts = self._scorer.contributions(features)
        main = np.argsort(-np.abs(parts), axis=1, kind="stable")[:, :MAIN_CONTRIBUTIONS]
        values = np.where(np.isfinite(features), features, None)  # type: ignore[call-overload]
        return [
            [{"feature": self.manifest.features[i], "value": value[i], "contribution": float(part[i])} for i in columns]
            for columns, value, part in zip(main.tolist(), values, parts, strict=True)
        ]

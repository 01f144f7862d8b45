"""Prometheus metrics. No label takes its value from a request, so their number is bounded."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from uvr_core.clock import SECOND, Clock
from uvr_core.serving.champions import Champions
from uvr_core.serving.store import now

_BUCKETS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5)


class Metrics(Collector):
    def __init__(self, champions: Champions) -> None:
        self._champions = champions
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("uvr_requests", "Requests answered.", ["route", "status"], registry=registry)
        self.seconds = Histogram(
            "uvr_request_seconds", "Time to answer.", ["route"], registry=registry, buckets=_BUCKETS
        )
        self.degraded = Counter(
            "uvr_degraded", "Rankings made without the online store.", ["country"], registry=registry
        )
        self.events = Counter("uvr_events", "Events acknowledged.", ["country"], registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[Gauge]:
        champions, by_model = self._champions, ["country", "domain"]
        version = Gauge("uvr_model_version", "The version in service.", labels=by_model)
        model_age = Gauge("uvr_model_age_seconds", "Since the model's as_of began.", labels=by_model)
        refused = Gauge("uvr_refused_model_version", "A champion that could not be loaded.", labels=by_model)
        snapshot_age = Gauge("uvr_snapshot_age_seconds", "Since the snapshot's as_of began.", labels=["country"])
        up = Gauge("uvr_dependency_up", "Whether the last poll reached it.", labels=["dependency"])
        for key, ranker in list(champions.rankers.items()):
            version.add_metric(key, ranker.version or 0)
            model_age.add_metric(key, _age(Clock(ranker.manifest.timezone).midnight(ranker.manifest.as_of)))
        for key, (number, _) in list(champions.refused.items()):
            refused.add_metric(key, number)
        for country, snapshot in list(champions.store.held.items()):
            snapshot_age.add_metric([country], _age(snapshot.head.clock.midnight(snapshot.head.as_of)))
        for dependency, reached in champions.up.items():
            up.add_metric([dependency], reached)
        yield from (version, model_age, refused, snapshot_age, up)


def _age(instant: int) -> float:
    return (now() - instant) / SECOND

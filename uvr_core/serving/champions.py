"""The models in service: each country's champions, followed in the background and swapped by one assignment."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from uvr_core.errors import BundleError, UvrError
from uvr_core.registry.bundle import Bundle
from uvr_core.registry.models import Registry, model_name
from uvr_core.serving.backend import OnlineStoreError
from uvr_core.serving.copies import Copies
from uvr_core.serving.example import example_request
from uvr_core.serving.ranker import LiveRanker
from uvr_core.serving.snapshot import Head, Snapshot
from uvr_core.serving.store import OnlineStore, View
from uvr_core.terms import COLLECTIONS, SCOPES, Domain, Scope

POLLS_BETWEEN_RETRIES = 6  # of a champion that was refused

Key = tuple[str, Scope]
_log = logging.getLogger(__name__)


class Champions:
    """Whatever fails, the models and snapshots that are in service stay."""

    def __init__(self, registry: Registry, store: OnlineStore, copies: Copies, only: Sequence[str] | None) -> None:
        self.store = store
        self.rankers: dict[Key, LiveRanker] = {}
        self.refused: dict[Key, tuple[int, int]] = {}  # a champion's version, and for how many polls
        self.up = {"mlflow": False, "online_store": False}
        self.started = threading.Event()  # set once MLflow has been asked for every champion, or has failed
        self._registry, self._copies, self._only = registry, copies, only
        # A local copy is not trusted by its number, which may mean another model in another registry.
        self._downloaded: dict[Key, int] = {}
        self._copied: dict[str, Head] = {}
        self._faults: dict[str, str] = {}

    @property
    def servable(self) -> list[Key]:
        return sorted(key for key in list(self.rankers) if key[0] in self.store.held)

    def for_collections(self, country: str, domain: Domain) -> LiveRanker | None:
        """None once a run has switched the stage off, since its last champion would only grow stale."""
        snapshot = self.store.held.get(country)
        is_on = snapshot is not None and domain in snapshot.head.collection_domains
        return self.rankers.get((country, COLLECTIONS)) if is_on else None

    def restore(self) -> None:
        """Loads the local copies."""
        for country in self._wanted(self._copies.countries()):
            with self._surviving(f"the local copy of {country}'s snapshot"):
                if snapshot := self._copies.snapshot(country):
                    self.store.held[country] = snapshot
            for domain in SCOPES:
                with self._surviving(f"the local copy of {model_name(country, domain)}"):
                    if copy := self._copies.bundle(country, domain):
                        self.rankers[country, domain] = self._loaded(Bundle.open(copy[0]), copy[1])

    @contextmanager
    def following(self, interval_s: float) -> Iterator[None]:
        """A thread for each source, so that one that hangs does not hold up the other."""
        stop = threading.Event()

        def repeat(refresh: Callable[[], None]) -> None:
            refresh()
            while not stop.wait(interval_s):
                refresh()

        for refresh in (self.refresh_models, self.refresh_snapshots):
            threading.Thread(target=repeat, args=(refresh,), name=refresh.__name__, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def refresh_models(self) -> None:
        reached = False
        with self._surviving("MLflow"):
            for key, version in self._registry.champions().items():
                # An alias that has vanished leaves its model in service: an emptied registry must not stop ranking.
                if version is not None and self._wanted([key[0]]):
                    self._follow(key, version)
            reached = True
        self.up["mlflow"] = reached
        self.started.set()

    def refresh_snapshots(self) -> None:
        """Requests notice a new snapshot by themselves. This spares a quiet country's first request the wait."""
        heads = None
        with self._surviving("the online store"):
            heads = self.store.heads()
        self.up["online_store"] = heads is not None
        for country in self._wanted(list(heads or ())):
            with self._surviving(f"the snapshot of {country}"):
                snapshot = self.store.snapshot(country)
                if self._copied.get(country) != snapshot.head:
                    self._copies.keep_snapshot(snapshot)
                    self._copied[country] = snapshot.head
                    for ranker in filter(None, (self.rankers.get((country, domain)) for domain in SCOPES)):
                        _warm_up(ranker, snapshot)

    def _follow(self, key: Key, version: int) -> None:
        refused, polls = self.refused.get(key, (version, 0))
        polls = polls if refused == version else 0
        if self._downloaded.get(key) != version and polls % POLLS_BETWEEN_RETRIES == 0:
            with self._surviving(f"{model_name(*key)} version {version}"), self._copies.draft() as draft:
                self.rankers[key] = self._loaded(self._registry.download(*key, version, draft), version)
                self._downloaded[key] = version
                _log.info("Serving %s version %d", model_name(*key), version)
                self._copies.keep_bundle(draft, *key, version)
        if self._downloaded.get(key) == version:
            self.refused.pop(key, None)
        else:
            self.refused[key] = version, polls + 1

    def _loaded(self, bundle: Bundle, version: int) -> LiveRanker:
        """A model that has answered a request against its country's snapshot, if there is one yet."""
        ranker, model = LiveRanker(bundle, version, self.store), bundle.manifest
        with suppress(OnlineStoreError):
            self.store.snapshot(model.country, urgent=True)
        if snapshot := self.store.held.get(model.country):
            if model.timezone != snapshot.head.timezone:
                raise BundleError(f"its time zone is {model.timezone}, but the snapshot's is {snapshot.head.timezone}")
            _warm_up(ranker, snapshot)
        return ranker

    def _wanted(self, countries: list[str]) -> list[str]:
        return [country for country in countries if self._only is None or country in self._only]

    @contextmanager
    def _surviving(self, subject: str) -> Iterator[None]:
        """Logs a failure once, however often it recurs."""
        try:
            yield
        except Exception as error:
            if self._faults.get(subject) != str(error):
                _log.warning("Carrying on without %s: %s", subject, error, exc_info=not isinstance(error, UvrError))
            self._faults[subject] = str(error)
        else:
            self._faults.pop(subject, None)


def _warm_up(ranker: LiveRanker, snapshot: Snapshot) -> None:
    ranker.answer(example_request(snapshot, ranker.manifest.domain), View(snapshot))

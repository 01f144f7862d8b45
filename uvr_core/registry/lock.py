"""A lock on one country's runs and models, held in MLflow itself, since pods share nothing else.

An alias move has no compare-and-set, but only one caller can create a registered model of a given name. That model is
the lock. A holder that dies leaves it behind; after its lease, the others compete for a name derived from it.
"""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from mlflow import MlflowClient
from mlflow.entities.model_registry import RegisteredModel

from uvr_core.registry.tracking import MISSING, TAKEN, RegistryError, Tracking, unless

LEASE_SECONDS = 60.0


@contextmanager
def country_lock(tracking: Tracking, country: str) -> Iterator[Callable[[], None]]:
    """Yields a check to call before each write that must not race. It raises once half of the lease has gone."""
    owner, deadline = uuid.uuid4().hex, time.monotonic() + 3 * LEASE_SECONDS
    with tracking.reach() as client:
        while True:
            asked = time.monotonic()
            if chain := _acquire(client, f"lock-uvr-{country}", owner):
                break
            if asked > deadline:
                raise RegistryError(f"Other runs kept {country}'s models locked for too long. Try again.")
            time.sleep(0.2)

    def require_held() -> None:
        if time.monotonic() - asked > LEASE_SECONDS / 2:
            raise RegistryError(f"MLflow was too slow to change {country}'s models safely. Try again.")

    try:
        yield require_held
    finally:
        if time.monotonic() - asked < LEASE_SECONDS * 0.9:  # later, the chain may be a successor's
            with tracking.reach() as client:
                _release(client, chain)


def _acquire(client: MlflowClient, first: str, owner: str) -> list[str] | None:
    """The names from `first`, through any expired locks, to the caller's own. None if another holds the lock."""
    name, expired = first, dict[str, str]()
    while (holder := _claim(client, name, owner)) and holder.description != owner:
        if time.time() - holder.creation_timestamp / 1000 < LEASE_SECONDS:
            return None
        expired[name] = holder.description
        name = f"{first}-after-{expired[name]}"
    if not holder:
        return None
    # Another successor may have come and gone meanwhile, and the chain with it.
    if expired and not ((head := _get(client, first)) and head.description == expired[first]):
        _release(client, [name])
        return None
    return [*expired, name]


def _claim(client: MlflowClient, name: str, owner: str) -> RegisteredModel | None:
    """The lock of this name, whoever made it. Its owner is its description: a tag is read apart, and may be gone."""
    return unless(TAKEN, lambda: client.create_registered_model(name, description=owner)) or _get(client, name)


def _get(client: MlflowClient, name: str) -> RegisteredModel | None:
    return unless(MISSING, lambda: client.get_registered_model(name))


def _release(client: MlflowClient, chain: list[str]) -> None:
    for name in chain:
        unless(MISSING, partial(client.delete_registered_model, name))

"""Beside training: refreshes the online store from an extract."""

import logging

from uvr_core.features.market import Markets
from uvr_core.serving.snapshot import Head, Snapshot, histories_of
from uvr_core.serving.store import OnlineStore, now
from uvr_core.stages.extract import Extract

_log = logging.getLogger(__name__)


def publish(extract: Extract) -> None:
    """The snapshot appears whole or not at all. A backfill changes nothing, since the store has a newer one."""
    head = Head(
        country=extract.logs.manifest.country,
        as_of=extract.logs.manifest.as_of,
        published_at=now(),
        timezone=extract.config.timezone,
        anonymous_user_ids=[name.lower() for name in extract.config.data.anonymous_user_ids],
        collection_domains=extract.windows.domains if extract.config.collections.enabled else [],
    )
    market = Markets(extract.logs, extract.config.delivery_radius_km).on(head.as_of)
    if not OnlineStore.open().publish(Snapshot(head, market), histories_of(extract.logs)):
        _log.warning("%s: the online store keeps its snapshot, which is newer than %s", head.country, head.as_of)

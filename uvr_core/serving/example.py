"""A request that any snapshot can answer. It warms a model up, and shows a newcomer what to send."""

from datetime import datetime, time

import numpy as np

from uvr_core.serving.batch import context_at
from uvr_core.serving.messages import RankRequest, instant_of
from uvr_core.serving.snapshot import Snapshot
from uvr_core.terms import COLLECTIONS, DOMAINS, Scope

_HOURS = (18, 12, *range(24))


def example_request(snapshot: Snapshot, domain: Scope) -> RankRequest:
    """A stranger beside the domain's most popular store, on the snapshot's day, at an hour when some store delivers."""
    head, catalogue = snapshot.head, snapshot.market.catalogue
    if domain == COLLECTIONS:
        request = example_request(snapshot, (head.collection_domains or DOMAINS)[0])
        # The largest collection. Without any, a tag that no store has gets an empty answer.
        tag = max(sorted(snapshot.tagged), key=lambda tag: len(snapshot.tagged[tag]), default=COLLECTIONS)
        return request.model_copy(update={"tag": tag})
    stores, number = catalogue.table, DOMAINS.index(domain)
    share = snapshot.market.statistics.stores["recent_share"][:-1]
    best = np.lexsort((share, stores.domain == number, ~np.isnan(stores.lat)))[-1]
    lat, lon = round(float(stores.lat[best]), 4), round(float(stores.lon[best]), 4)

    def anything_delivers(local: datetime) -> bool:
        context = context_at(head.clock, instant_of(local, head.timezone), lat, lon)
        return len(catalogue.deliverable(context, np.array([number]))[0]) > 0

    times = [datetime.combine(head.as_of, time(hour)) for hour in _HOURS]
    when = next(filter(anything_delivers, times), times[0])
    return RankRequest(country=head.country, domain=domain, user_id=None, lat=lat, lon=lon, time=when, limit=5)

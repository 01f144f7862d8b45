"""What the marketplace can offer in each session."""

from dataclasses import dataclass

import numpy as np

from uvr_core.geo import distance_km, unit_vectors
from uvr_core.simulator.people import Visits
from uvr_core.simulator.stores import Stores

NO_TAG = -1
_MIN_COLLECTION = 3  # the app shows no collection with fewer stores


@dataclass(frozen=True)
class Offers:
    """A row for each session and a column for each store of the city."""

    day: int
    visits: Visits
    tag: np.ndarray  # by session: the collection that was opened, or NO_TAG
    listed: np.ndarray  # whether the store is in the slate
    distance_km: np.ndarray
    delivery_price: np.ndarray


def make_offers(stores: Stores, day: int, visits: Visits, wanted_tag: np.ndarray) -> Offers:
    """The open stores of each session's domain that deliver to it, cut down to a collection where one is wanted."""
    distance = distance_km(unit_vectors(*visits.address.T)[:, None], unit_vectors(*stores.address.T))
    listed = (
        (distance <= stores.radius_km)
        & (visits.domain[:, None] == stores.domain)
        & stores.takes_orders[visits.minute_of_week]
        & ((stores.opens <= day) & (day < stores.closes))
    )
    collection = listed & (stores.relevance[wanted_tag] > 0)
    tag = np.where(collection.sum(axis=1) >= _MIN_COLLECTION, wanted_tag, NO_TAG)
    listed[tag != NO_TAG] = collection[tag != NO_TAG]
    distance = distance.astype(np.float32)
    price = (stores.base_fee.astype(np.float32) + 0.5 * np.floor(distance)) * ~stores.promoted[day // 7]
    return Offers(day, visits, tag, listed, distance, price)

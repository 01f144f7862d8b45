"""The ranker's features, in the paper's four groups. Each maps candidates to one value apiece, NaN if unknown.

Bundles refer to features by name, so a released name keeps its meaning: a changed definition takes a new one.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from uvr_core.clock import DAY
from uvr_core.features.candidates import Candidates
from uvr_core.features.statistics import AREA_RESOLUTIONS
from uvr_core.geo import EARTH_RADIUS_KM, distance_km
from uvr_core.sequences.events import parent_cells
from uvr_core.sequences.ragged import owners, reduce_lists

Feature = Callable[[Candidates], np.ndarray]


def _log_probability(c: Candidates) -> np.ndarray:
    """The logit less its slate's log-sum-exp: a raw one has an offset for each session, which trees do notice."""
    logits = c.slate_logits.astype(np.float64)
    return np.log(c.slate_share(np.exp(logits - c.slate_max(logits)[c.batch.session])))


CLASSIFIER: dict[str, Feature] = {
    "logit": lambda c: c.slate_logits[c.rows],
    "logit_normalised": _log_probability,
}


_STATISTICS = (
    *("share_2d", "share_10d", "recent_share", "lifetime_share", "trial_share", "cold_start_share"),
    *("retention", "reorder_rate", "conversion_rate", "click_rate", "mean_basket"),
    *("days_since_last_order", "days_since_first_order"),
)

STORE: dict[str, Feature] = {f"store_{name}": partial(Candidates.statistic, name=name) for name in _STATISTICS} | {
    "store_trend": lambda c: (c.statistic("share_10d") + 1e-4) / (c.statistic("lifetime_share") + 1e-4),
}


def _area_share(c: Candidates, links: str, level: int) -> np.ndarray:
    sessions = len(c.batch)
    return c.linked(links, np.arange(sessions), parent_cells(c.batch.context.cell, level), np.ones(sessions))


def _gravity(c: Candidates) -> np.ndarray:
    """The candidate's share of the slate's trial popularity over distance."""
    popularity = c.market.statistics.stores["trial_share"][c.listing_of(c.batch.store)]
    return c.slate_share((popularity + 1e-5) / (c.slate_km + 0.5) ** 1.5)


def _customer_reach_km(c: Candidates) -> np.ndarray:
    """The root mean square of the store's delivery distances."""
    cosine = np.einsum("ij,ij->i", c.statistic("customer_centre"), c.places)
    return EARTH_RADIUS_KM * np.sqrt(np.maximum(2 - 2 * cosine, 0))


def _lift(c: Candidates, name: str, slot: np.ndarray) -> np.ndarray:
    return _in_slot(c, c.market.statistics.stores[name], slot)


def _in_slot(c: Candidates, by_store_and_slot: np.ndarray, slot: np.ndarray) -> np.ndarray:
    return by_store_and_slot.take(c.listing * by_store_and_slot.shape[1] + slot.take(c.session))


CONTEXT: dict[str, Feature] = {
    "distance_km": lambda c: c.km,
    "distance_rank": lambda c: c.slate_rank(c.slate_km),
    "distance_over_reach": lambda c: c.km / (_customer_reach_km(c) + 0.5),
    "km_from_customers": lambda c: distance_km(c.statistic("customer_centre"), c.here),
    "popularity_over_distance": _gravity,
    "hour": lambda c: c.batch.context.hour[c.session],
    "hour_lift": lambda c: _lift(c, "hour_lift", c.batch.context.hour),
    "tag_hour_lift": lambda c: _in_slot(c, c.market.tag_hour_lift, c.batch.context.hour),
    "weekday_lift": lambda c: _lift(c, "weekday_lift", c.batch.context.weekday),
    **{
        f"{links}_{level}_share": partial(_area_share, links=f"{links}_{level}", level=level)
        for links in ("area", "area_trials")
        for level in AREA_RESOLUTIONS
    },
}


def _of_user(measure: Feature) -> Feature:
    """A feature from one value for each session."""
    return lambda c: measure(c)[c.session]


def _usual_km(c: Candidates) -> np.ndarray:
    return np.exp(c.past.mean(np.log(distance_km(c.past.places, c.past_store_places) + 0.2)))


def _domain_share(c: Candidates) -> np.ndarray:
    domain = c.market.catalogue.numbers["domain"][c.listing_of(c.past.store)]
    # An unlisted store's domain is unknown to serving.
    listed = ~np.isnan(c.past_store_places[:, 0])
    return c.past.mean(np.where(listed, domain == c.batch.domain[c.past.session], np.nan))


def _follows_last_store(c: Candidates) -> np.ndarray:
    last = c.past.orders_ago == 0
    return c.linked("transitions", c.past.session[last], c.past.store[last], np.ones(last.sum()))


def _routine(c: Candidates) -> np.ndarray:
    """Purchases at this very hour, on the same side of the weekend."""
    same_days = (c.past.purchases.weekday > 4) == (c.batch.context.weekday[c.past.session] > 4)
    return c.bought(c.past.interest * same_days * c.past.same_hour**4)


def _clicks(c: Candidates, half_life_days: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    session = owners(c.batch.click_offsets)
    age_days = (c.batch.context.time[session] - c.batch.clicks.time) / DAY
    return session, c.batch.clicks.store, np.exp2(-age_days / half_life_days)


def _clicks_since_order(c: Candidates) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What the user has looked at and still wants, as far as the logs can tell."""
    session, store, weight = _clicks(c, 3)
    last_order = reduce_lists(np.maximum, c.past.purchases.time, c.batch.purchase_offsets, 0)
    return session, store, weight * (c.batch.clicks.time > last_order[session])


def _price_level_gap(c: Candidates) -> np.ndarray:
    if (level := c.market.catalogue.numbers.get("price_level")) is None:
        return np.full(len(c), np.nan)
    return level[c.listing] - c.past.mean(level[c.listing_of(c.past.store)])[c.session]


def _last_tags(c: Candidates) -> np.ndarray:
    last = c.past.orders_ago == 0
    return c.affinity("tags", c.past.session[last], c.past.store[last], np.exp2(-c.past.age_days[last] / 4))


def _recent_tags(c: Candidates) -> np.ndarray:
    recent = c.past.orders_ago < 3
    return c.affinity("tags", c.past.session[recent], c.past.store[recent], 0.5 ** c.past.orders_ago[recent])


USER: dict[str, Feature] = {
    "user_orders": _of_user(lambda c: c.past.length),
    "user_stores": _of_user(lambda c: c.past.total(c.past.is_trial)),
    "user_trial_ratio": _of_user(lambda c: c.past.mean(c.past.is_trial)),
    "user_recent_trial_ratio": _of_user(lambda c: c.past.mean(c.past.is_trial, c.past.freshness)),
    "user_days_since_order": _of_user(
        lambda c: reduce_lists(np.minimum, c.past.age_days, c.batch.purchase_offsets, np.nan)
    ),
    "user_share_ordered_here": _of_user(lambda c: c.past.mean(c.past.same_place)),
    "user_domain_share": _of_user(_domain_share),
    "user_mean_basket": _of_user(lambda c: c.past.mean_basket),
    "orders": lambda c: c.orders,
    "order_share": lambda c: c.orders / c.past.length[c.session],
    "orders_7d": lambda c: c.bought(np.exp2(-c.past.age_days / 7)),
    "orders_45d": lambda c: c.bought(np.exp2(-c.past.age_days / 45)),
    "orders_among_latest": lambda c: c.bought(c.past.freshness),
    "orders_at_this_hour": lambda c: c.bought(c.past.interest * c.past.same_hour),
    "orders_in_this_routine": _routine,
    "orders_from_here": lambda c: c.bought(c.past.interest * c.past.same_place),
    "days_since_order": lambda c: c.least_bought(c.past.age_days),
    "days_since_trial": lambda c: -c.least_bought(-c.past.age_days),
    "orders_since_order": lambda c: c.least_bought(c.past.orders_ago.astype(np.float64)),
    "clicks_1d": lambda c: c.total(*_clicks(c, 1)),
    "clicks_14d": lambda c: c.total(*_clicks(c, 14)),
    "clicked_tags": lambda c: c.affinity("tags", *_clicks(c, 7)),
    "clicks_over_orders": lambda c: np.maximum(c.total(*_clicks(c, 5)) - c.bought(np.exp2(-c.past.age_days / 5)), 0),
    "clicks_since_order": lambda c: c.total(*_clicks_since_order(c)),
    "tags_clicked_since_order": lambda c: c.affinity("tags", *_clicks_since_order(c)),
    "price_level_gap": _price_level_gap,
    "basket_fit": lambda c: c.statistic("mean_basket") / c.past.mean_basket[c.session],
    "distance_over_usual": lambda c: c.km / _usual_km(c)[c.session],
    "co_purchase": lambda c: c.linked("co_purchases", *c.past.stores()),
    "co_purchase_with_trials": lambda c: c.linked("co_purchases", *c.past.trials),
    "follows_last_store": _follows_last_store,
    "tag_affinity": lambda c: c.affinity("tags", *c.past.stores(), worth=c.market.tag_rarity),
    "last_tag_affinity": _last_tags,
    "recent_tag_affinity": _recent_tags,
    "tag_affinity_at_this_hour": lambda c: c.affinity("tags", *c.past.stores(c.past.same_hour)),
    "block_affinity": lambda c: c.affinity("blocks", *c.past.stores()),
    "block_affinity_at_this_hour": lambda c: c.affinity("blocks", *c.past.stores(c.past.same_hour)),
    "block_affinity_from_here": lambda c: c.affinity("blocks", *c.past.stores(c.past.same_place)),
    "product_line_affinity": lambda c: c.affinity("product_line", *c.past.stores()),
    "chain_affinity": lambda c: c.affinity("name", *c.past.stores()),
    "km_to_last_store": lambda c: c.nearness_to_past_stores[0],
    "km_to_past_stores": lambda c: c.nearness_to_past_stores[1],
    "near_past_stores": lambda c: c.nearness_to_past_stores[2],
    "near_past_addresses": lambda c: c.nearness_to(c.past.places)[2],
}

FEATURES = CLASSIFIER | STORE | CONTEXT | USER

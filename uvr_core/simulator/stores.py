"""A city's stores: what they sell, where, when and how well."""

from dataclasses import dataclass

import numpy as np

from uvr_core.data.opening_hours import MINUTES_A_WEEK, open_spans
from uvr_core.simulator.catalogue import Tag, catalogue
from uvr_core.simulator.city import DISTRICTS, City
from uvr_core.simulator.draws import draw_evenly, drifted
from uvr_core.terms import DOMAINS

REVISION_DAYS = 14  # ratings and assortments change this often
LAST_ORDER_MINUTES = 15  # a store leaves the slates this long before it shuts
STYLES = 6  # hidden dimensions in which stores of one tag differ


@dataclass(frozen=True)
class Brand:
    """What the branches of a chain share. Most brands have one store."""

    name: str
    description: str
    tags: list[int]  # the main one first
    menu: np.ndarray  # each tag's share of what it sells
    price_level: int
    opening_hours: str
    quality: float
    style: np.ndarray


def _draw_brand(main: int, rng: np.random.Generator) -> Brand:
    known = catalogue()
    tag = known.tags[main]
    sides = [known.names.index(name) for name in tag.also if rng.random() < 0.45]
    menu = np.zeros(len(known.tags))
    menu[sides] = rng.uniform(0.04, 0.18, len(sides))
    menu[main] = 1 - menu.sum()
    price_level = int(np.clip(round(rng.normal(2.2 + 0.8 * tag.traits.get("refined", 0), 0.7)), 1, 4))
    return Brand(
        name=f"{rng.choice(known.name_words)} {rng.choice(tag.names)}",
        description=_describe(tag, [known.tags[side] for side in sides], known.price_words[price_level - 1], rng),
        tags=[main, *sides],
        menu=menu,
        price_level=price_level,
        opening_hours=str(rng.choice(known.opening_hours["early" if tag.hours[0] > 2 else DOMAINS[tag.domain]])),
        quality=rng.standard_normal(),
        style=rng.standard_normal(STYLES),
    )


def _describe(main: Tag, sides: list[Tag], price_word: str, rng: np.random.Generator) -> str:
    first, second, third = rng.permutation(main.goods)[:3]
    extras = " and ".join(rng.choice(side.goods) for side in sides)
    return f"{price_word} {first}, {second} and {third}." + (f" Also {extras}." if sides else "")


def _draw_brands(domain: int, stores: int, rng: np.random.Generator) -> list[Brand]:
    """The brand of each of a domain's stores."""
    known = catalogue()
    latest: dict[int, Brand] = {}
    brands = []
    for main in draw_evenly(known.share * (known.domain == domain), stores, rng).tolist():
        is_branch = main in latest and rng.random() < 0.25
        if not is_branch:
            latest[main] = _draw_brand(main, rng)
        brands.append(latest[main])
    return brands


def _takes_orders(opening_hours: str) -> np.ndarray:
    """By minute of the week."""
    is_open = np.zeros(MINUTES_A_WEEK, dtype=bool)
    for start, end in open_spans(opening_hours):
        is_open[start:end] = True
    return is_open & np.roll(is_open, -LAST_ORDER_MINUTES)


class Stores:
    """Arrays by store. Those that change are by revision and then store."""

    def __init__(self, city: City, rng: np.random.Generator) -> None:
        self.count = count = round(city.size.stores * city.share)
        days = city.size.days
        retail = round(count * city.size.retail_share)
        self.brands = brands = _draw_brands(0, count - retail, rng) + _draw_brands(1, retail, rng)
        self.main_tag = np.array([brand.tags[0] for brand in brands])
        self.domain = catalogue().domain[self.main_tag]
        self.menu = np.array([brand.menu for brand in brands], dtype=np.float32)
        self.relevance = catalogue().gathers @ self.menu.T  # the share of a store (column) that a collection is about
        self.price_level = np.array([brand.price_level for brand in brands])
        self.takes_orders = np.stack([_takes_orders(brand.opening_hours) for brand in brands], axis=1)

        self.address = city.addresses(draw_evenly(1 / np.arange(1, DISTRICTS + 1) ** 0.6, count, rng), 0.55, rng)
        self.radius_km = rng.choice([3.5, 4.0, 5.0, 6.0], count) + self.domain
        self.base_fee = rng.choice([0.9, 1.9, 2.9], count)

        late, closing = (draw_evenly(np.array([1 - share, share]), count, rng) == 1 for share in (0.15, 0.07))
        self.opens = np.where(late, rng.integers(1, days, count), -rng.integers(30, 1500, count))
        self.closes = np.where(closing & ~late, rng.integers(1, days, count), np.inf)

        # Hidden from every ranker.
        self.style = drifted(np.array([brand.style for brand in brands]), 0.9, rng).astype(np.float32)
        self.fame = rng.normal(0, 0.5, count)
        quality = [drifted(np.array([brand.quality for brand in brands]), 0.8, rng)]
        for _ in range((days - 1) // REVISION_DAYS):
            quality.append(drifted(quality[-1], 0.98, rng))
        self.quality = np.array(quality)

        # A rating is quality seen through reviews: none at first, and few for a while.
        age = np.arange(len(quality))[:, None] * REVISION_DAYS - self.opens
        error = rng.normal(0, 0.6, count) + rng.standard_normal(age.shape) * np.sqrt(10 / np.maximum(age, 7))
        self.rating = np.where(age >= 7, np.clip(4.2 + 0.25 * (self.quality + error), 1, 5).round(1), np.nan)
        # The log of the assortment, against the domain's usual one.
        self.breadth = rng.normal(0, 0.04, age.shape).cumsum(axis=0) + rng.normal(0, 0.5, count)
        self.assortment = np.ceil(np.where(self.domain, 900, 45) * np.exp(self.breadth)).astype(np.int64)

        # Free delivery, a week at a time.
        self.promoted = rng.random((days // 7 + 1, count)) < 0.08

    def stars(self, day: int) -> np.ndarray:
        """The shown rating, against the usual one."""
        return np.nan_to_num(self.rating[day // REVISION_DAYS] - 4.2)

    def novelty(self, day: int) -> np.ndarray:
        """1 on the day that a store opens, and then fading."""
        return np.exp(-np.abs(day - self.opens) / 14)

"""The packaged catalogue of tags, words and places, with the tags' figures as arrays."""

from functools import cache
from importlib.resources import files

import numpy as np
import yaml
from pydantic import BaseModel

from uvr_core.terms import DOMAINS

# The hours at which morning, lunch, afternoon, dinner and night begin.
_DAYPART_STARTS = (5, 11, 14, 17, 22)
DAYPARTS = len(_DAYPART_STARTS)


def daypart_of(minute_of_week: np.ndarray) -> np.ndarray:
    return (np.searchsorted(_DAYPART_STARTS, minute_of_week // 60 % 24, side="right") - 1) % DAYPARTS


class Tag(BaseModel):
    """An entry of catalogue.yaml, which explains the fields."""

    name: str
    domain: int
    line: str
    share: float
    basket: float
    traits: dict[str, float]
    hours: list[float]
    also: list[str]
    next: list[str]
    names: list[str]
    goods: list[str]


class Catalogue:
    def __init__(self) -> None:
        source = yaml.safe_load(files(__package__).joinpath("catalogue.yaml").read_text())
        self.opening_hours: dict[str, list[str]] = source["opening_hours"]
        self.name_words: list[str] = source["name_words"]
        self.price_words: list[str] = source["price_words"]
        self.centres: dict[str, list[float]] = source["centres"]
        self.tags = [
            Tag(name=name, domain=number, **fields)
            for number, domain in enumerate(DOMAINS)
            for name, fields in source["tags"][domain].items()
        ]
        self.names = [tag.name for tag in self.tags]
        self.domain = np.array([tag.domain for tag in self.tags])
        self.share = np.array([tag.share for tag in self.tags])
        self.basket = np.array([tag.basket for tag in self.tags])
        self.traits = np.array([[tag.traits.get(trait, 0) for tag in self.tags] for trait in source["traits"]])
        self.hours = np.array([tag.hours for tag in self.tags]).T  # daypart x tag
        self.follows = np.array([[name in tag.next for name in self.names] for tag in self.tags], dtype=float)
        members = {name: [name] for name in self.names} | source["themes"]
        self.collections: list[str] = list(members)  # a tag's own collection has the tag's number
        self.gathers = np.array([[name in tags for name in self.names] for tags in members.values()], dtype=np.float32)

    def listed_tags(self, tags: list[int]) -> list[str]:
        """The names of a store's own tags, in order, and then of the themes that gather any of them."""
        gathering = np.flatnonzero(self.gathers[:, tags].any(axis=1)).tolist()
        return [self.collections[number] for number in dict.fromkeys(tags + gathering)]


@cache
def catalogue() -> Catalogue:
    return Catalogue()

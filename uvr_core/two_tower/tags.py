"""Which stores each collection holds, and requests that name one."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from uvr_core.features.catalogue import Catalogue
from uvr_core.sequences.batch import SessionBatch
from uvr_core.sequences.ragged import owners


@dataclass(frozen=True)
class CollectionBatch(SessionBatch):
    tag: np.ndarray  # str objects

    @classmethod
    def of(cls, batch: SessionBatch, tags: Iterable[str]) -> Self:
        own = {field.name: getattr(batch, field.name) for field in fields(SessionBatch)}
        return cls(**own, tag=np.array(list(tags), dtype=object))


class Members:
    """A catalogue's (store, tag) pairs, by store and then in the order in which the store lists its tags."""

    def __init__(self, catalogue: Catalogue) -> None:
        links = catalogue.traits["tags"]
        self.names: list[str] = catalogue.frame["tags"].explode().drop_nulls().unique().sort().to_list()
        self.store, self.tag = links.sources[owners(links.offsets)], links.target
        self.share = links.weight  # one over the store's number of tags
        self.position = np.arange(len(self.tag)) - links.offsets[owners(links.offsets)]
        self._numbers = {name: number for number, name in enumerate(self.names)}
        keys = self.tag.astype(np.int64) << 32 | self.store
        self._pairs = np.append(np.argsort(keys), -1)
        self._keys = np.append(np.sort(keys), np.iinfo(np.int64).max)

    def numbers(self, tags: Iterable[str]) -> np.ndarray:
        """-1 for a tag that no store has."""
        return np.array([self._numbers.get(tag, -1) for tag in tags], dtype=np.int64)

    def pair(self, tag: np.ndarray, store: np.ndarray) -> np.ndarray:
        """The number of each pair, or -1 where the store lacks the tag."""
        wanted = tag << 32 | store
        found = self._keys.searchsorted(wanted)
        return np.where(self._keys[found] == wanted, self._pairs[found], -1)

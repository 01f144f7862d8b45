"""Which stores each collection holds, and requests that name one."""

from collections.abc import Callable, Iterable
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
        self._stores = len(catalogue)
        by_tag = np.split(np.argsort(self.tag, kind="stable"), np.cumsum(np.bincount(self.tag)))
        self._by_tag = {name: (self.store[pairs], pairs) for name, pairs in zip(self.names, by_tag, strict=False)}

    def numbers(self, tags: Iterable[str]) -> np.ndarray:
        """-1 for a tag that no store has."""
        return np.array([self._numbers.get(tag, -1) for tag in tags], dtype=np.int64)

    def finder(self, tags: Iterable[str]) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Given each session's tag: from sessions and stores to their pairs, with -1 where the store lacks the tag."""
        rows: dict[str, int] = {}
        row = np.array([rows.setdefault(tag, len(rows)) for tag in tags], dtype=np.int64)
        table = np.full((len(rows), self._stores + 1), -1, dtype=np.int32)
        for tag in rows.keys() & self._by_tag.keys():
            stores, pairs = self._by_tag[tag]
            table[rows[tag], stores] = pairs
        start = row * table.shape[1]
        return lambda session, store: table.take(start.take(session) + np.minimum(store, self._stores))

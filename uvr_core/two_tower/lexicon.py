"""The text vectors that a model carries with it, so that serving needs no encoder."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from uvr_core.two_tower.encoder import text_key

TEXT_WIDTH = 64


def store_texts(stores: pl.DataFrame) -> list[str]:
    parts = pl.col("name"), pl.col("description"), pl.col("tags").list.join(", ").replace("", None)
    return stores.select(pl.concat_str(parts, separator=". ", ignore_nulls=True)).to_series().to_list()


@dataclass(frozen=True)
class Lexicon:
    """Unit vectors in the directions along which the country's stores differ most. The last row is zero."""

    vectors: np.ndarray
    texts: dict[str, int]  # a store text's row, by its key
    stores: dict[str, int]  # the row of each store's latest text
    tags: dict[str, int]
    words: dict[str, int] = field(default_factory=dict)  # of each store's latest name and description, without its tags

    @classmethod
    def of(cls, states: pl.DataFrame, embed: Callable[[Sequence[str]], np.ndarray]) -> Self:
        """From every state of every store, oldest first."""
        described = store_texts(states)
        texts = sorted(set(described))
        tags = sorted(set(states["tags"].explode().drop_nulls()))
        own = pl.concat_str("name", "description", separator=". ", ignore_nulls=True)
        words = dict(states.filter(own != "").select("store_id", own).rows())
        vectors = embed([*texts, *tags, *words.values()]).astype(np.float64)
        # What all store texts share, or all tags, says nothing of any one.
        for kind in np.split(vectors, [len(texts), len(texts) + len(tags)]):
            kind -= kind.sum(axis=0) / max(len(kind), 1)
        directions = np.linalg.svd(vectors[: len(texts)], full_matrices=False).Vh[:TEXT_WIDTH]
        reduced = np.zeros((len(vectors) + 1, TEXT_WIDTH), dtype=np.float32)
        reduced[:-1, : len(directions)] = unit(vectors @ directions.T)
        row = {text: number for number, text in enumerate(texts)}
        return cls(
            reduced,
            {text_key(text): number for text, number in row.items()},
            {store_id: row[text] for store_id, text in zip(states["store_id"], described, strict=True)},
            {tag: len(texts) + number for number, tag in enumerate(tags)},
            {store_id: len(texts) + len(tags) + number for number, store_id in enumerate(words)},
        )

    def of_stores(self, stores: pl.DataFrame) -> np.ndarray:
        """A store whose text has changed since keeps its latest vector, and a new store's is zero."""
        pairs = zip(stores["store_id"], store_texts(stores), strict=True)
        return self.vectors[[self.texts.get(text_key(text), self.stores.get(id, -1)) for id, text in pairs]]

    def of_words(self, stores: pl.DataFrame) -> np.ndarray:
        """Zero for a store that is new, or has neither name nor description."""
        return self.vectors[[self.words.get(store_id, -1) for store_id in stores["store_id"]]]

    def of_tags(self, tags: Iterable[str]) -> np.ndarray:
        """A new tag's vector is zero."""
        return self.vectors[[self.tags.get(tag, -1) for tag in tags]]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)

"""How much each store is about each of its tags.

A burger chain's main tag is "Burgers". "Fast food" is only a broader name for that, and "Ice cream" is a side tag.
"""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from uvr_core.features.catalogue import Catalogue
from uvr_core.two_tower.lexicon import Lexicon, unit
from uvr_core.two_tower.tags import Members

TAG_FEATURES = ("tag_similarity", "tag_similarity_gap", "tag_position", "tag_share", "tag_is_main", "tag_is_side")

ALPHABETICAL_SHARE = 0.9  # of neighbouring tags, beyond which their order says nothing
MIN_AGREEMENT = 0.25  # Cohen's kappa between a store's first tag and the one that fits its text best
CLEAR_GAP = 0.1  # in similarity, for a store's words alone to make a tag a side
NAME_WEIGHT = 0.5  # of a tag's name in its meaning, where a brand with that tag alone weighs 1
# One tag lies within another if this share of its brands have the other too, and they are at least so many.
NESTED_SHARE, NESTED_BRANDS = 0.95, 3


class Aboutness:
    """Text vectors for a catalogue's stores and tags, and a column of TAG_FEATURES for each pair of `members`."""

    def __init__(self, catalogue: Catalogue, lexicon: Lexicon) -> None:
        self.members = members = Members(catalogue)
        # A tag that is newer than the model means what its stores have in common, and a new store what its tags do.
        text, tags = lexicon.of_stores(catalogue.frame), lexicon.of_tags(members.names)
        self.tag_vectors = _filled(tags, members.tag, text[members.store] * members.share[:, None] ** 2)
        self.store_vectors = _filled(text, members.store, self.tag_vectors[members.tag])

        similarity, gap = _fit(members, self.store_vectors, self.tag_vectors[members.tag])

        # A chain counts once, or its branches alone would make "Burgers" a kind of "Ice cream".
        brand = catalogue.frame.select(pl.coalesce("name", "store_id").rank("dense")).to_series().to_numpy()
        # Store vectors read the tags too, so only a store's own words can tell which of them is the main one.
        words = lexicon.of_words(catalogue.frame)
        _, word_gap = _fit(members, words, _meanings(members, brand, words, self.tag_vectors))
        described = np.count_nonzero(words, axis=1)[members.store] > 0
        if _lists_main_tags_first(members, word_gap, described):
            self.is_main = members.position == 0
            is_lesser = ~self.is_main
        else:
            self.is_main = (word_gap == 0) & (described | (members.share == 1))
            is_lesser = word_gap < -CLEAR_GAP
        self.is_side = is_lesser & ~_nested_with_main(members, brand, self.is_main)
        values = similarity, gap, members.position, members.share, self.is_main, self.is_side
        self.features = np.array(values, dtype=np.float32)

    def side_tags(self) -> list[tuple[int, str]]:
        """Each with its store."""
        stores, tags = self.members.store[self.is_side].tolist(), self.members.tag[self.is_side]
        return [(store, self.members.names[tag]) for store, tag in zip(stores, tags, strict=True)]


def _fit(members: Members, stores: np.ndarray, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From a vector for each store and one for each pair: their similarity, and that less the store's best."""
    similarity = np.einsum("ij,ij->i", stores[members.store], tags)
    best = np.full(len(stores), -np.inf)
    np.maximum.at(best, members.store, similarity)
    return similarity, similarity - best[members.store]


def _meanings(members: Members, brand: np.ndarray, words: np.ndarray, names: np.ndarray) -> np.ndarray:
    """For each pair, the direction of its tag's name and of what other brands with the tag say of themselves."""
    own = words[members.store] * members.share[:, None] ** 2
    _, listing, branches = np.unique(
        members.tag.astype(np.int64) << 32 | brand[members.store], return_inverse=True, return_counts=True
    )
    totals = NAME_WEIGHT * names
    np.add.at(totals, members.tag, own / branches[listing, None])
    return unit(totals[members.tag] - own)


def _lists_main_tags_first(members: Members, gap: np.ndarray, described: np.ndarray) -> bool:
    """Taken to be so, unless the lists are alphabetical or the stores' texts say otherwise."""
    later = np.flatnonzero(members.position)
    if (members.tag[later] > members.tag[later - 1]).sum() > ALPHABETICAL_SHARE * len(later):
        return False
    first = (members.position == 0) & (members.share < 1) & described
    by_chance = members.share[first].sum()
    return (gap[first] == 0).sum() - by_chance >= MIN_AGREEMENT * (first.sum() - by_chance)


def _nested_with_main(members: Members, brand: np.ndarray, is_main: np.ndarray) -> np.ndarray:
    """For each pair, whether its tag is a broader or a narrower name for the store's main one."""
    if not len(members.tag):
        return np.zeros(0, dtype=bool)
    main = np.zeros(len(brand), dtype=np.int64)
    main[members.store[is_main]] = members.tag[is_main]
    has = csr_array((np.ones(len(members.tag)), (brand[members.store], members.tag))).sign()
    shared, main = has.T @ has, main[members.store]
    both, brands = shared[main, members.tag], shared.diagonal()
    return both >= np.maximum(NESTED_SHARE * np.minimum(brands[main], brands[members.tag]), NESTED_BRANDS)


def _filled(vectors: np.ndarray, owner: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Each zero vector replaced by the direction of its parts' sum."""
    unknown = np.count_nonzero(vectors, axis=1) == 0
    sums = np.zeros_like(vectors)
    np.add.at(sums, owner[unknown[owner]], parts[unknown[owner]])
    return vectors + unit(sums)

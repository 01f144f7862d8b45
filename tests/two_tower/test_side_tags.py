"""Which tags are a store's sides, and what keeps such a store from the first place."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from tests.two_tower.town import ENCODER, MENUS
from uvr_core.features.catalogue import Catalogue
from uvr_core.sequences.ragged import offsets_of
from uvr_core.two_tower.aboutness import Aboutness
from uvr_core.two_tower.encoder import embed
from uvr_core.two_tower.lexicon import Lexicon
from uvr_core.two_tower.placing import Placing

BROADER = {"Burgers": "Fast food", "Pizza": "Fast food", "Sushi": "Asian"}


@pytest.fixture
def side_tags(tmp_path):
    """Of a town where one chain has nearly all the burger places, and sells ice cream in each."""

    def find(arranged, described=True):
        rows = [(f"House {tag} {n}", menu, [tag, BROADER.get(tag)]) for tag, menu in MENUS.items() for n in range(3)]
        rows += [("Big Bun", MENUS["Burgers"], ["Burgers", "Fast food", "Ice cream"])] * 80
        stores = pl.DataFrame(rows, ["name", "description", "tags"], orient="row").with_columns(
            pl.col("tags").list.drop_nulls().pipe(arranged),
            store_id=pl.int_range(pl.len()).cast(pl.String),
            product_line=pl.lit(""),
            lat=60.0,
            lon=25.0,
        )
        shown = stores if described else stores.with_columns(pl.when(False).then(pl.col("name", "description")))
        lexicon = Lexicon.of(shown, lambda texts: embed(texts, ENCODER, tmp_path))
        return {(stores["name"][store], tag) for store, tag in Aboutness(Catalogue(shown), lexicon).side_tags()}

    return find


@pytest.mark.parametrize(
    "arranged", [lambda tags: tags, lambda tags: tags.list.sort(), lambda tags: tags.list.reverse()]
)
def test_a_side_is_found_in_any_order_and_a_broader_name_is_none(side_tags, arranged):
    assert side_tags(arranged) == {("Big Bun", "Ice cream")}


def test_sorted_tags_without_words_tell_nothing(side_tags):
    assert side_tags(lambda tags: tags.list.sort(), described=False) == set()


def test_only_a_side_in_first_place_gives_way_and_only_where_a_specialist_is_on_offer():
    # A letter for each store, best first: main tag, side tag, or a broader name.
    before = ["ssmm", "msm", "sbm", "", "ssb", "bsm"]
    after = [[2, 0, 1, 3], [0, 1, 2], [1, 0, 2], [], [0, 1, 2], [0, 1, 2]]
    kind, offsets = np.array(list("".join(before))), offsets_of(np.array([len(own) for own in before]))
    requests = SimpleNamespace(
        tag=before, candidates=SimpleNamespace(offsets=offsets), is_main=kind == "m", is_side=kind == "s"
    )
    score = -np.arange(len(kind), dtype=np.float32)
    (lift,) = Placing(specialist_first=True).terms(score, requests)
    assert [np.argsort(-own).tolist() for own in np.split(score + lift, offsets[1:-1])] == after

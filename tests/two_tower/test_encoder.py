import numpy as np
import polars as pl
import pytest

from tests.two_tower.conftest import load_once
from tests.two_tower.town import ENCODER, stores
from uvr_core.errors import ConfigError
from uvr_core.two_tower import encoder
from uvr_core.two_tower.encoder import embed
from uvr_core.two_tower.lexicon import Lexicon, store_texts


@pytest.fixture
def encoded(monkeypatch):
    """The texts that reach the encoder."""
    seen, encode = [], encoder._encode
    monkeypatch.setattr(encoder, "_encode", lambda model, texts: (seen.extend(texts), encode(model, texts))[1])
    return seen


def test_only_new_content_is_encoded(tmp_path, encoded):
    first = embed(["gelato", "burgers"], ENCODER, tmp_path)
    encoded.clear()
    np.testing.assert_array_equal(embed(["burgers", "gelato", "burgers"], ENCODER, tmp_path), first[[1, 0, 1]])
    assert not encoded
    gelato, burgers, ice_cream = embed(["gelato", "burgers", "Ice cream"], ENCODER, tmp_path)
    assert set(encoded) == {encoder._PROBE, "Ice cream"}
    np.testing.assert_array_equal([gelato, burgers], first)
    assert ice_cream @ ice_cream == pytest.approx(1)


def test_other_weights_under_the_same_name_void_the_cache(tmp_path, monkeypatch):
    (before,) = embed(["gelato"], ENCODER, tmp_path)
    encode = encoder._encode
    monkeypatch.setattr(encoder, "_encode", lambda model, texts: -encode(model, texts))
    np.testing.assert_allclose(embed(["gelato", "sushi"], ENCODER, tmp_path)[0], -before, atol=1e-5)


def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path, caplog):
    expected = embed(["gelato"], ENCODER, tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:500])
    np.testing.assert_array_equal(embed(["gelato"], ENCODER, tmp_path), expected)
    np.testing.assert_array_equal(embed(["gelato"], ENCODER, file / "below a file"), expected)
    assert "not cached" in caplog.text


def test_an_encoder_loads_from_a_folder(tmp_path):
    load_once(ENCODER).save(str(tmp_path / "model"), create_model_card=False)
    by_folder, by_name = (embed(["gelato"], name, tmp_path / "cache") for name in (str(tmp_path / "model"), ENCODER))
    np.testing.assert_allclose(by_folder, by_name, atol=1e-5)
    (tmp_path / "empty").mkdir()
    with pytest.raises(ConfigError, match=r"collections\.encoder: .*empty"):
        embed(["gelato"], str(tmp_path / "empty"), tmp_path / "cache")


def test_a_store_is_read_as_it_was_described_on_its_day(tmp_path):
    before = stores().with_columns(name=pl.lit(None, pl.String))
    after = before.head(1).with_columns(description=pl.lit("Fresh nigiri and maki rolls."), tags=["Sushi"])
    lexicon = Lexicon.of(pl.concat([before, after]), lambda texts: embed(texts, ENCODER, tmp_path))
    burgers, sushi = lexicon.of_tags(["Burgers", "Sushi"])
    reworded, new = (
        after.with_columns(name=pl.lit("Renamed")),
        after.with_columns(store_id=pl.lit("new"), name=pl.lit("N")),
    )
    old, latest, renamed, unknown = lexicon.of_stores(pl.concat([before.head(1), after, reworded, new]))
    assert old @ burgers > old @ sushi and latest @ sushi > latest @ burgers
    assert (renamed == latest).all() and not unknown.any()
    assert store_texts(after.with_columns(description=pl.lit(None, pl.String), tags=pl.col("tags").list.head(0))) == [
        ""
    ]

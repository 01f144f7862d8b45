"""The compiled loops against dense numpy, on random sessions, some of them empty."""

import numpy as np
import pytest

from uvr_core.features.links import Links
from uvr_core.features.loops import NEARBY_PURCHASES, first_positions, nearness, overlaps
from uvr_core.geo import distance_km, unit_vectors
from uvr_core.sequences.ragged import offsets_of

SESSIONS, STORES, TARGETS = 9, 7, 5


@pytest.fixture(params=range(12))
def rng(request):
    return np.random.default_rng(request.param)


def events(rng):
    count = rng.choice([0, 3, 40])
    return np.sort(rng.integers(SESSIONS, size=count)), rng.integers(STORES, size=count, dtype=np.int32)


def test_first_positions(rng):
    asked, among = events(rng), events(rng)
    pairs = list(zip(*among, strict=True))
    expected = [pairs.index(pair) if pair in pairs else len(pairs) for pair in zip(*asked, strict=True)]
    assert first_positions(*asked, *among).tolist() == expected


def test_overlaps(rng):
    dense = rng.random((STORES, TARGETS), dtype=np.float32) * (rng.random((STORES, TARGETS)) < 0.3)
    links = Links.from_sorted(*dense.nonzero(), dense[dense > 0])
    (session, store), (row_session, row_store) = events(rng), events(rng)
    weight = rng.random(len(session))
    expected = ((row_session[:, None] == session) * (dense[row_store] @ dense[store].T)) @ weight
    spread, own = ((*links.spans(source), links.target, links.weight) for source in (store, row_store))
    np.testing.assert_allclose(overlaps(session, weight, *spread, row_session, *own, TARGETS), expected, rtol=1e-5)


def test_nearness(rng):
    def places(count):
        known = np.where(rng.random(count) < 0.2, np.nan, 1)
        return unit_vectors(known * rng.normal(60, 0.02, count), rng.normal(25, 0.02, count))

    offsets, (session, _) = offsets_of(rng.choice([0, 1, 30], SESSIONS)), events(rng)
    past, own = places(offsets[-1]), places(len(session))
    for place, number, found in zip(own, session, nearness(past, offsets, session, own).T, strict=True):
        km = np.append(np.nan, distance_km(past[offsets[number] : offsets[number + 1]][-NEARBY_PURCHASES:], place))
        np.testing.assert_allclose(found, [km[-1], np.fmin.reduce(km), np.nansum(1 / (1 + 4 * km**2))], rtol=1e-5)


def test_a_read_only_array_is_taken_and_another_dtype_is_refused():
    session, store = np.frombuffer(bytes(8), np.int64), np.frombuffer(bytes(4), np.int32)
    assert first_positions(session, store, session.copy(), store.copy()).tolist() == [0]
    with pytest.raises(TypeError):
        first_positions(session, session, session, store)

import numpy as np
import pytest
from catboost import CatBoost

from uvr_core.ranker.splits import Splits


def rows(count, rng):
    """With missing and infinite values, and whole numbers that leave room for borders to be met exactly."""
    values = np.column_stack([rng.normal(size=(count, 3)) * [1, 1e-9, 1e9], rng.integers(4, size=count)])
    values[rng.random(values.shape) < 0.1] = np.nan
    return values.astype(np.float32)


@pytest.mark.parametrize("depth", [0, 1, 4, 9])
def test_the_compiled_trees_score_as_catboost_does(depth):
    rng = np.random.default_rng(depth)
    settings = {"iterations": 12, "depth": depth, "allow_writing_files": False, "logging_level": "Silent"}
    trees = CatBoost(settings).fit(rows(600, rng), rng.normal(5, size=600))
    asked = rows(2_500, rng)
    asked[:2] = [[np.inf], [-np.inf]]
    for feature, borders in trees.get_borders().items():
        asked[2 : 2 + len(borders), feature] = borders
    splits = Splits.of(trees)
    np.testing.assert_allclose(splits.predict(asked), trees.predict(asked.copy()), rtol=1e-12)
    assert splits.predict(asked[:0]).shape == (0,)
    with pytest.raises(ValueError, match="more than 0 features"):
        splits.predict(asked[:, :0])

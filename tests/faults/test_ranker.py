import numpy as np
import pytest
from catboost import CatBoost

from tests.faults.apart import file_limit_restored, limit_files
from uvr_core.ranker.model import Ranker


@pytest.mark.parametrize("missing", [1, 1000])
def test_a_disk_that_fills_in_the_last_block_of_the_trees_is_noticed(tmp_path, missing):
    features, path = np.random.default_rng(0).random((200, 3)), tmp_path / "ranker.cbm"
    trees = CatBoost({"iterations": 20, "allow_writing_files": False}).fit(features, features[:, 0], verbose=False)
    Ranker(trees, None).save(str(path))
    with pytest.raises(OSError, match="full disk"), file_limit_restored():
        limit_files(path.stat().st_size - missing)
        Ranker(trees, None).save(str(path))

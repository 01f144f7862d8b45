"""CatBoost's symmetric trees as arrays. A slate is scored from them in a third of the time that CatBoost takes."""

import tempfile
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import orjson
from catboost import CatBoost

from uvr_core.compiled import Float32Rows, Float32s, Float64s, Int64s, compiled
from uvr_core.sequences.ragged import offsets_of

_ROWS_AT_ONCE = 1024  # whose features stay in the processor's cache while every tree reads them


class Splits(NamedTuple):
    """Each split of a tree gives one bit of a leaf's number: whether the feature exceeds the border. NaN does not."""

    feature: np.ndarray
    border: np.ndarray
    offsets: np.ndarray  # of each tree's splits, the highest bit first
    leaves: np.ndarray
    bias: float

    @classmethod
    def of(cls, trees: CatBoost) -> Self:
        with tempfile.TemporaryDirectory(prefix="uvr-trees-") as folder:
            trees.save_model(path := f"{folder}/trees.json", format="json")
            described = orjson.loads(Path(path).read_bytes())
        by_tree = [(tree["splits"] or [])[::-1] for tree in described["oblivious_trees"]]
        scale, bias = trees.get_scale_and_bias()
        return cls(
            np.array([split["float_feature_index"] for splits in by_tree for split in splits], dtype=np.int64),
            np.array([split["border"] for splits in by_tree for split in splits], dtype=np.float32),
            offsets_of(np.array([len(splits) for splits in by_tree])),
            scale * trees.get_leaf_values(),
            bias,
        )

    def predict(self, features: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(features.T, dtype=np.float32)
        if len(columns) <= self.feature.max(initial=0):  # the compiled loop checks no bounds
            raise ValueError(f"the trees read more than {len(columns)} features")
        return _summed_leaves(columns, self.feature, self.border, self.offsets, self.leaves) + self.bias


@compiled
def _summed_leaves(
    columns: Float32Rows, feature: Int64s, border: Float32s, offsets: Int64s, leaves: Float64s
) -> np.ndarray:
    totals, leaf = np.zeros(columns.shape[1]), np.empty(_ROWS_AT_ONCE, dtype=np.uint32)
    for start in range(0, len(totals), _ROWS_AT_ONCE):
        block, later_leaves = totals[start : start + _ROWS_AT_ONCE], leaves
        for tree in range(len(offsets) - 1):
            leaf[:] = 0
            for split in range(offsets[tree], offsets[tree + 1]):
                values, limit = columns[feature[split], start:], border[split]
                for row in range(len(block)):
                    leaf[row] += leaf[row] + np.uint32(values[row] > limit)
            for row in range(len(block)):
                block[row] += later_leaves[leaf[row]]
            later_leaves = later_leaves[1 << offsets[tree + 1] - offsets[tree] :]
    return totals

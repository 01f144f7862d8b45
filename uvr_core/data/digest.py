"""A digest of tables' content. It rests on SHA-256 and plain bytes, so no library's version can change it."""

import hashlib

import numpy as np
import polars as pl


class Digest:
    def __init__(self, *labels: object) -> None:
        self._hash = hashlib.sha256(" ".join(map(str, labels)).encode())

    def add(self, rows: pl.DataFrame) -> None:
        """Rows count in their order. A column without values counts as absent."""
        for column in rows.select(sorted(rows.columns)):
            if column.null_count() < len(column):
                self._hash.update(f"\n{column.name} {len(column)}\n".encode())
                self._add_column(column)

    def __str__(self) -> str:
        return self._hash.hexdigest()

    def _add_column(self, column: pl.Series) -> None:
        self._hash.update(np.packbits(column.is_null().to_numpy()).tobytes())
        column = column.drop_nulls()
        if column.dtype == pl.List:
            self._add_column(column.list.len())
            self._add_column(column.filter(column.list.len() > 0).explode())
        elif column.dtype == pl.String:
            self._add_column(column.str.len_bytes())
            self._hash.update(column.str.join().item().encode())
        else:
            array = column.to_numpy()
            array = array + 0 if column.dtype.is_float() else array  # -0.0 is 0.0
            self._hash.update(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())


def stable_key(text: str) -> int:
    """64 bits that stand for `text` in a digest, where the text itself would be too slow."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])

"""Position bias: a store that the old ranker put low was bought less, in part, because it was seen less."""

import numpy as np
import polars as pl

_PRIOR_ROWS = 10  # that pull a thinly logged band of ranks towards the mean


def chance_seen(slates: pl.DataFrame) -> np.ndarray:
    """For each logged candidate, the share of those at about its production rank that were impressed.

    Purchases do not count, since a store that a user searched for is seen at any rank. Unranked rows form one band.
    """
    band = (2 * (pl.col("production_rank") + 1).log(2)).floor()
    passed = ~pl.col("purchased")
    seen = pl.col("impressed") & passed
    mean = (seen.sum() + 1) / (passed.sum() + 1)
    share = (seen.sum().over(band) + _PRIOR_ROWS * mean) / (passed.sum().over(band) + _PRIOR_ROWS)
    return slates.select(share).to_series().to_numpy()

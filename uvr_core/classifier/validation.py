"""The MRR that chooses a checkpoint (section 4.4.1)."""

import numpy as np

from uvr_core.classifier.inputs import Codebook
from uvr_core.geo import within_km
from uvr_core.sequences.batch import PurchaseLog
from uvr_core.sequences.ragged import owners, ranges
from uvr_core.terms import NEW


def reciprocal_ranks(
    logits_TV: np.ndarray, event: np.ndarray, log: PurchaseLog, codebook: Codebook, radius_km: float
) -> np.ndarray:
    """How each purchased store ranks among its neighbours of the same domain. Ties take the mean rank.

    A trial competes only with the stores that its user had not bought from.
    """
    target, store = np.arange(len(event)), codebook.store_codes(log.purchases.store[event])
    rival_TV = within_km(codebook.place[store], codebook.place, radius_km)
    rival_TV &= codebook.domain[store, None] == codebook.domain
    trial = np.flatnonzero(log.purchase_type[event] == NEW)
    past, offsets = ranges(log.history_start[event[trial]], log.history_end[event[trial]])
    rival_TV[trial[owners(offsets)], codebook.store_codes(log.purchases.store[past])] = False
    rival_TV[target, store] = False

    own_T1 = logits_TV[target, store, None]
    # Negated comparisons, so that a NaN loses.
    better, no_worse = ((rival_TV & ~beaten).sum(axis=1) for beaten in (logits_TV <= own_T1, logits_TV < own_T1))
    return 1 / (1 + (better + no_worse) / 2)

"""What moves a store away from the place that its chance of an order would give it."""

import math

import numpy as np
from pydantic import BaseModel

from uvr_core.sequences.ragged import owners
from uvr_core.two_tower.inputs import Requests

TRIAL_BONUS, SPECIALIST_LIFT = "trial_bonus", "specialist_lift"
_LEAD = 0.01


class Placing(BaseModel):
    """Bundles store it. The defaults move nothing."""

    trial_weight: float = 1.0
    specialist_first: bool = False

    @property
    def names(self) -> list[str]:
        return [TRIAL_BONUS] * (self.trial_weight != 1) + [SPECIALIST_LIFT] * self.specialist_first

    def terms(self, score: np.ndarray, requests: Requests) -> list[np.ndarray]:
        """What to add to the model's score, for each of `names`."""
        terms = []
        if self.trial_weight != 1:
            # A softmax trained with this weight on trials would learn this very shift, and lose its calibration.
            terms.append(math.log(self.trial_weight) * requests.is_untried)
        if self.specialist_first:
            terms.append(_specialist_lift(score + sum(terms), requests))
        return terms


def _specialist_lift(score: np.ndarray, requests: Requests) -> np.ndarray:
    """Where a side tag would come first though a specialist is on offer, what lifts the best other store above it."""
    if not (requests.is_side.any() and requests.is_main.any()):
        return np.zeros_like(score)
    session, is_side = owners(requests.candidates.offsets), requests.is_side

    def best(among: np.ndarray) -> np.ndarray:
        found = np.full(len(requests.tag), -np.inf, dtype=score.dtype)
        np.maximum.at(found, session[among], score[among])
        return found[session]

    side, rival = best(is_side), best(~is_side)
    lifted = ~is_side & (score == rival) & (side >= rival) & np.isfinite(best(requests.is_main))
    return np.where(lifted, side - score + _LEAD, 0)

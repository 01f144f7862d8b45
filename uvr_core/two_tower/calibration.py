"""Whether predicted chances come true as often as they say."""

from collections import defaultdict

import numpy as np

from uvr_core.evaluation.results import Calibration
from uvr_core.features.replay import LoggedBatch
from uvr_core.two_tower.examples import funnel_labels, is_whole
from uvr_core.two_tower.model import FUNNEL

BINS = 10


class Calibrations:
    """Gathers every candidate's chances and outcomes, untried stores ("new") apart from known ones ("rec")."""

    def __init__(self) -> None:
        self._parts: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))

    def add(self, logged: LoggedBatch, chances: dict[str, np.ndarray]) -> None:
        labels, known = funnel_labels(logged), logged.known()
        for step, chance in chances.items():
            happened = labels[:, FUNNEL.index(step)]
            usable = is_whole(logged)[logged.batch.session] & ~np.isnan(happened)
            for segment, rows in (("new", ~known), ("rec", known)):
                self._parts[step][segment].append(np.stack([chance, happened])[:, rows & usable])

    def found(self) -> dict[str, dict[str, Calibration]]:
        return {
            step: {segment: calibration(*np.concatenate(parts, axis=1)) for segment, parts in by_segment.items()}
            for step, by_segment in self._parts.items()
        }


def calibration(chance: np.ndarray, happened: np.ndarray) -> Calibration:
    """Each bin holds a tenth of the summed chance: with equal counts, nearly all would hold only unlikely stores."""
    order = np.argsort(chance, kind="stable")
    chance, happened = chance[order].astype(np.float64), happened[order]
    middle = np.cumsum(chance) - chance / 2
    bins = np.minimum(BINS * middle // max(chance.sum(), 1e-12), BINS - 1).astype(int)
    gaps = np.bincount(bins, chance - happened)
    return Calibration(predicted=chance.sum(), observed=int(happened.sum()), misplaced=np.abs(gaps).sum())

"""What a contender hands in, and the contenders that need no training."""

from dataclasses import dataclass, field

import numpy as np

from benchmarks.quality.window import Window
from uvr_core.evaluation.judge import benchmark_scores
from uvr_core.features.candidates import Candidates
from uvr_core.simulator.truth import oracle_scores
from uvr_core.terms import DOMAINS, Domain

REORDER_HALF_LIFE_DAYS = 45


@dataclass(frozen=True)
class Entry:
    scores: np.ndarray  # for each candidate of the window; NaN ranks last
    cpu_seconds: float | None = None  # of training
    logits: np.ndarray | None = None  # of UVR's classifier alone
    domains: tuple[Domain, ...] = DOMAINS  # those that it ranks
    settings: dict[str, object] = field(default_factory=dict)  # that were chosen on the tuning window
    stage_seconds: dict[str, float] = field(default_factory=dict)  # the parts of `cpu_seconds`


def popularity(window: Window) -> Entry:
    return Entry(window.measure(lambda candidates: candidates.statistic("recent_share")))


def benchmark_b(window: Window) -> Entry:
    return Entry(window.measure(benchmark_scores))


def decayed_reorders(window: Window) -> Entry:
    """The user's stores by their decayed count of orders, then the rest by popularity over distance."""

    def scores(c: Candidates) -> np.ndarray:
        habit = c.bought(np.exp2(-c.past.age_days / REORDER_HALF_LIFE_DAYS))
        return np.where(c.orders > 0, habit, -(c.km + 0.5) / (c.statistic("recent_share") + 1e-4))

    return Entry(window.measure(scores))


def production(window: Window) -> Entry:
    return Entry(-window.each(lambda logged: logged.slates["production_rank"].to_numpy()))  # type: ignore[index]


def oracle(window: Window, as_shown: bool = False) -> Entry:
    data_set, sessions = window.data_set, window.sessions["session_id"].to_list()
    return Entry(window.aligned(oracle_scores(data_set.data, data_set.country, as_shown, sessions))["score"].to_numpy())

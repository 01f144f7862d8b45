"""How a user reacts to a ranked slate, and the exact chance of each purchase.

Either the user has a store in mind and finds it wherever it stands, or they browse: they scroll to a random
depth and make a logit choice between the stores that they saw and buying nothing.

Matrices have a row for each session. `order` lists each row's columns as shown, with those outside the slate last.
"""

from dataclasses import dataclass

import numpy as np

from uvr_core.simulator.draws import draw_columns

FIRST_SCREEN = 4  # stores that everyone sees
_SEARCH_BEYOND = 30  # nobody scrolls further for a store that they can type into the search box
# A store is opened, or gets a basket, when it looks at least this good beside the best option.
_CLICK_RATIO, _BASKET_RATIO = 0.4, 0.85
_SECOND_ORDER = 0.04  # the chance of ordering from the runner-up too, if it beats buying nothing


@dataclass(frozen=True)
class Wishes:
    """All that decides a session's outcome, but for the order of its slate and for chance."""

    appeal: np.ndarray  # the odds of buying from a store against buying nothing; 0 outside the slate
    sought: np.ndarray  # the chance that the user came for this store; what a row lacks of 1 is browsing
    patience: np.ndarray  # by session

    @property
    def browsing(self) -> np.ndarray:
        return 1 - self.sought.sum(axis=1, keepdims=True)

    def reach(self) -> np.ndarray:
        """The chance that a browsing user scrolls to each place."""
        below_screen = np.maximum(np.arange(self.appeal.shape[1], dtype=np.float32) + 1 - FIRST_SCREEN, 0)
        return (1 + below_screen / self.patience[:, None]) ** -1.2


@dataclass(frozen=True)
class Reactions:
    """The funnel. Each step implies the one before."""

    impressed: np.ndarray
    clicked: np.ndarray
    added_to_basket: np.ndarray
    purchased: np.ndarray


def best_first(scores: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """The order in which a ranker with these scores shows the stores."""
    return np.argsort(np.where(listed, -scores, np.inf), axis=1)


def places(order: np.ndarray) -> np.ndarray:
    """Each column's place, from 0."""
    place = np.empty(order.shape, dtype=np.int32)
    np.put_along_axis(place, order, np.arange(order.shape[1], dtype=np.int32), axis=1)
    return place


def chance_if_all_seen(wishes: Wishes) -> np.ndarray:
    """The chance that each store is the first choice of a user who looks through the whole slate."""
    return wishes.sought + wishes.browsing * wishes.appeal / (1 + wishes.appeal.sum(axis=1, keepdims=True))


def chance_as_shown(wishes: Wishes, order: np.ndarray) -> np.ndarray:
    """The chance that each store is the first choice when the slate is shown in this order."""
    appeal = np.take_along_axis(wishes.appeal, order, axis=1)
    stops_here = -np.diff(wishes.reach(), axis=1, append=0)
    # A store competes at every depth from its own on, against all the stores down to that depth.
    by_depth = stops_here / (1 + appeal.cumsum(axis=1))
    chance = appeal * by_depth[:, ::-1].cumsum(axis=1)[:, ::-1]
    return wishes.sought + wishes.browsing * np.take_along_axis(chance, places(order), axis=1)


def react(wishes: Wishes, order: np.ndarray, rng: np.random.Generator) -> Reactions:
    """Draws what the users do. The draws do not depend on `order`, so two rankers can face the same luck."""
    sessions, columns = wishes.appeal.shape
    rows, place = np.arange(sessions), places(order)
    goal = draw_columns(np.hstack([wishes.sought, wishes.browsing]), rng)
    seeks = goal < columns
    goal_place = place[rows, goal % columns]

    browsed = (wishes.reach() > rng.random((sessions, 1))).sum(axis=1)
    scrolled = np.where(goal_place < _SEARCH_BEYOND, goal_place + FIRST_SCREEN, FIRST_SCREEN)
    impressed = (place < np.where(seeks, scrolled, browsed)[:, None]) & (wishes.appeal > 0)
    impressed[seeks, goal[seeks]] = True

    # Dividing by exponential noise is adding Gumbel noise to the logs, so the largest value is a logit choice.
    value = impressed * wishes.appeal / rng.standard_exponential((sessions, columns))
    nothing = 1 / rng.standard_exponential(sessions)
    value[seeks, goal[seeks]] = 2 * np.maximum(value.max(axis=1), nothing)[seeks]
    best = np.maximum(value.max(axis=1), nothing)[:, None]
    purchased = value == best

    rest = value * ~purchased
    runner_up = rest.argmax(axis=1)
    twice = (rest[rows, runner_up] > nothing) & (rng.random(sessions) < _SECOND_ORDER)
    purchased[twice, runner_up[twice]] = True
    return Reactions(
        impressed, purchased | (value > _CLICK_RATIO * best), purchased | (value > _BASKET_RATIO * best), purchased
    )

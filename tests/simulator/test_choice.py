import numpy as np
import pytest

from uvr_core.simulator import choice
from uvr_core.simulator.choice import Wishes, best_first, chance_as_shown, chance_if_all_seen, react


def wishes_of(appeal, sought, patience, sessions=1):
    return Wishes(np.tile(appeal, (sessions, 1)), np.tile(sought, (sessions, 1)), np.full(sessions, patience))


def test_chances_match_a_worked_example():
    # Five stores of appeal 1. A fifth of users come for the last. Browsers reach it with chance 2 ** -1.2.
    wishes = wishes_of([1.0] * 5, [0, 0, 0, 0, 0.2], patience=1)
    deep = 2**-1.2
    on_screen = 0.8 * ((1 - deep) / 5 + deep / 6)
    shown = chance_as_shown(wishes, np.arange(5)[None])[0]
    assert shown == pytest.approx([on_screen] * 4 + [0.2 + 0.8 * deep / 6])
    assert chance_if_all_seen(wishes)[0] == pytest.approx([0.8 / 6] * 4 + [0.2 + 0.8 / 6])


def test_drawn_purchases_follow_the_exact_chances(monkeypatch):
    monkeypatch.setattr(choice, "_SECOND_ORDER", 0)
    rng, sessions = np.random.default_rng(0), 40_000
    appeal = rng.lognormal(-2, 1, 40) * (np.arange(40) % 9 > 0)
    wishes = wishes_of(appeal, 0.3 * rng.dirichlet(np.full(40, 0.3)) * (appeal > 0), 5, sessions)
    order = best_first(np.tile(rng.random(40), (sessions, 1)), wishes.appeal > 0)
    chance = chance_as_shown(wishes, order)[0]
    share = react(wishes, order, rng).purchased.mean(axis=0)
    assert (np.abs(share - chance) <= 4 * np.sqrt(chance * (1 - chance) / sessions)).all()
    assert np.abs(share - chance_if_all_seen(wishes)[0]).max() > 0.02


def test_a_user_who_came_for_a_store_finds_it_at_the_bottom():
    wishes = wishes_of([0.1] * 100, [0] * 99 + [1.0], patience=1, sessions=50)
    reactions = react(wishes, np.tile(np.arange(100), (50, 1)), np.random.default_rng(0))
    assert reactions.purchased[:, 99].all()
    assert reactions.impressed[:, 99].all()
    assert not reactions.impressed[:, 50].any()

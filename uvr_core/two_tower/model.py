"""The two towers and their heads.

Shapes: S stores, B sessions, R candidates, D the towers' width, I scaled pair features.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from uvr_core.ranker.base import BaseScore
from uvr_core.sequences.ragged import owners
from uvr_core.two_tower.inputs import SESSION_WIDTH, Bag, Requests, Stores
from uvr_core.two_tower.lexicon import TEXT_WIDTH

ID_WIDTH = 8
# From the bottom up, the order in which the heads are stacked.
FUNNEL = ("order", "basket", "click")


class Heads(NamedTuple):
    log_share: Tensor  # R: log P(this store | the session ends in an order)
    converts: Tensor  # B: the logit of the session's ending in an order
    log_miss: Tensor  # R3: log(1 - P) for each step of FUNNEL


class TwoTower(nn.Module):
    def __init__(self, pair: BaseScore, store_numbers: int, store_codes: int, width: int, view_weight: float) -> None:
        super().__init__()
        self.width, self.view_weight = width, view_weight
        self.pair = pair
        self.ids = nn.Embedding(store_codes, ID_WIDTH)
        nn.init.zeros_(self.ids.weight)
        self.store_tower = _tower(TEXT_WIDTH + store_numbers + ID_WIDTH, width)
        self.user_tower = _tower(width + TEXT_WIDTH + SESSION_WIDTH, width)
        self.conversion = nn.Linear(SESSION_WIDTH + 1, 1)
        self.near_misses = nn.Linear(len(pair.direct) + 1, len(FUNNEL) - 1)
        nn.init.zeros_(self.near_misses.weight)
        nn.init.constant_(self.near_misses.bias, -3)  # most stores get neither

    def store_vectors(self, stores: Stores) -> Tensor:
        text, numbers, code = map(torch.from_numpy, stores)
        return self.store_tower(torch.cat([text, numbers, self.ids(code)], dim=1))

    def user_vectors(self, stores_SD: Tensor, requests: Requests) -> Tensor:
        """With no order in the collection, taste is zero and the tower goes by the tag and the session alone."""
        taste_BD = _pooled(stores_SD, requests.ordered) - self.view_weight * _pooled(stores_SD, requests.viewed)
        context = torch.from_numpy(requests.tag), torch.from_numpy(requests.session)
        return taste_BD + self.user_tower(torch.cat([taste_BD, *context], dim=1))

    def forward(self, stores_SD: Tensor, requests: Requests, pairs_RI: Tensor) -> tuple[Tensor, Tensor]:
        """Each candidate's score, which sorts a session as P(order) does, and the towers' part in it."""
        store, _, offsets = requests.candidates
        users_BD, rows = self.user_vectors(stores_SD, requests), torch.from_numpy(store)
        if len(users_BD) == 1:  # a live request needs no copy of a vector for each candidate
            match = (stores_SD @ users_BD[0]).index_select(0, rows)
        else:
            users_RD = users_BD.index_select(0, torch.from_numpy(owners(offsets)))
            match = (users_RD * stores_SD.index_select(0, rows)).sum(1)
        return match + self.pair(pairs_RI), match

    def heads(self, score: Tensor, requests: Requests, pairs_RI: Tensor) -> Heads:
        _, weight, offsets = requests.candidates
        session = torch.from_numpy(owners(offsets))

        # The stores of a collection compete for one order.
        best = score.new_zeros(len(requests.tag)).scatter_reduce(0, session, score.detach(), "amax", include_self=False)
        appeal = (score - best[session]).exp() * torch.from_numpy(weight)
        log_total = best + torch.zeros_like(best).index_add(0, session, appeal).log()
        log_share = score - log_total[session]
        converts = self.conversion(torch.cat([torch.from_numpy(requests.session), log_total[:, None] / 4], dim=1))[:, 0]
        log_order = (log_share + functional.logsigmoid(converts)[session]).clamp(max=-1e-6)

        # Each step up the funnel adds a share of the chance that is left, so that it is never below the step before.
        stops_R2 = self.near_misses(torch.cat([pairs_RI / 4, log_order[:, None]], dim=1))
        steps_R3 = torch.cat([log_complement(log_order)[:, None], functional.logsigmoid(-stops_R2)], dim=1)
        return Heads(log_share, converts, steps_R3.cumsum(1))


def log_complement(log_p: Tensor) -> Tensor:
    return torch.log(-torch.expm1(log_p.clamp(max=-1e-12)))


def _tower(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 2 * width), nn.SiLU(), nn.Linear(2 * width, width))


def _pooled(stores_SD: Tensor, bag: Bag) -> Tensor:
    store, weight, offsets = map(torch.from_numpy, bag)
    return functional.embedding_bag(
        store, stores_SD, offsets, mode="sum", per_sample_weights=weight, include_last_offset=True
    )

"""The transformer of section 4.1, on packed rows.

Tensor names end in their shape: R rows, W tokens a row, T targets, Q queries a row, V candidates,
D model width, H heads, E width of a head.
"""

import math
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from uvr_core.classifier.inputs import Candidates, Events, Vocabularies
from uvr_core.classifier.packing import Layout
from uvr_core.classifier.settings import ClassifierSettings
from uvr_core.geo import EARTH_RADIUS_KM
from uvr_core.sequences.vocabulary import MASK, UNKNOWN
from uvr_core.terms import DOMAINS

EMBEDDING_STD = 0.1
GAP_SCALE = 0.1  # brings the log gap, which reaches 10, nearer the embeddings' size

Array = TypeVar("Array", Tensor, np.ndarray)


class Sight(NamedTuple):
    """What the Q queries of each row see of its W tokens."""

    mask_RQW: Tensor  # 0, or -inf where hidden
    gap_RQW: Tensor | None  # log(hours + 1)


class Transformer(nn.Module):
    def __init__(self, settings: ClassifierSettings, vocabularies: Vocabularies) -> None:
        super().__init__()
        self.settings, self.vocabularies = settings, vocabularies
        self.embed = Embedder(settings, vocabularies)
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(settings.width)
        stores = len(vocabularies.store)
        self.store_weight = _table(stores, settings.width)
        self.store_bias = nn.Parameter(torch.zeros(stores))
        self.distance = DistanceBias(settings) if settings.distance_bias else None
        self.copy = CopyHead(settings) if settings.copy_head else None

    def forward(self, events: Events, layout: Layout, candidates: Candidates) -> Tensor:
        """The logits, T by V."""
        x_RWD = self.embed(events, layout)
        sight, target_sight = self.sights(events, layout)
        *early, last = self.layers
        for layer in early:
            x_RWD = layer(x_RWD, sight)
        z_TD = self.norm(last(x_RWD, target_sight, layout))

        weight_VD, bias_V = take(self.store_weight, candidates.store), take(self.store_bias, candidates.store)
        logits_TV = F.linear(z_TD, weight_VD, bias_V).float()
        if self.distance is not None:
            place_T3 = take(events.place, layout.event_RW.take(layout.token_T))
            logits_TV = self.distance(logits_TV, z_TD, place_T3, candidates.place)
        if self.copy is not None:
            column = torch.zeros_like(self.store_bias, dtype=torch.int64)
            column[candidates.store] = torch.arange(len(candidates.store), device=column.device)
            column_RW = column.take(events.store.take(layout.event_RW)).masked_fill(layout.is_target_RW, UNKNOWN)
            logits_TV = self.copy(logits_TV, z_TD, x_RWD, column_RW, target_sight, layout)
        return logits_TV

    def sights(self, events: Events, layout: Layout) -> tuple[Sight, Sight]:
        """What all tokens see, and what the targets see."""
        column_W = torch.arange(layout.event_RW.shape[1], device=layout.event_RW.device)
        visible_RWW = (column_W >= layout.first_RW[..., None]) & (column_W < layout.last_RW[..., None])
        mask_RWW = torch.where(visible_RWW, 0.0, -math.inf)
        mask_RWW.diagonal(dim1=1, dim2=2).zero_()
        token_RQ = layout.token_T.take(layout.target_RQ)
        mask_RQW = take(mask_RWW.flatten(0, 1), token_RQ)
        if not (self.settings.causal or self.settings.copy_head):
            return Sight(mask_RWW, None), Sight(mask_RQW, None)
        hours_RW = events.hours.take(layout.event_RW)
        gap_RWW = log_gap(hours_RW[:, :, None], hours_RW[:, None, :])
        return Sight(mask_RWW, gap_RWW), Sight(mask_RQW, take(gap_RWW.flatten(0, 1), token_RQ))

    def grown(self, vocabularies: Vocabularies) -> "Transformer":
        """This model with larger vocabularies. A new id starts as a copy of the unknown token."""
        weights = self.state_dict()
        indexed_by = {f"embed.tables.{field}": field for field in Vocabularies._fields}
        for name, field in (indexed_by | {"store_weight": "store", "store_bias": "store"}).items():
            if name in weights:
                rows = getattr(self.vocabularies, field).rows_for(getattr(vocabularies, field))
                weights[name] = weights[name][rows]
        model = Transformer(self.settings, vocabularies)
        model.load_state_dict(weights)
        return model


class Embedder(nn.Module):
    """Equation 5, with the target's store and product line masked."""

    def __init__(self, settings: ClassifierSettings, vocabularies: Vocabularies) -> None:
        super().__init__()
        shapes = {
            "store": (len(vocabularies.store), settings.store_size),
            "product_line": (len(vocabularies.product_line), settings.product_line_size),
            "cell": (len(vocabularies.cell), settings.cell_size),
            "hour": (24, settings.hour_size),
            "weekday": (7, settings.weekday_size),
            "week": (54, settings.week_size),
        }
        self.tables = nn.ParameterDict([(field, _table(*shape)) for field, shape in shapes.items() if shape[1]])
        self.project = nn.Linear(sum(size for _, size in shapes.values()) + 1, settings.width)
        self.domain = _table(len(DOMAINS), settings.width)
        self.unknown_dropout = settings.unknown_dropout
        with torch.no_grad():
            for field in self.tables.keys() & set(Vocabularies._fields):
                self.tables[field][UNKNOWN] = 0

    def forward(self, events: Events, layout: Layout) -> Tensor:
        event_RW, is_target_RW = layout.event_RW, layout.is_target_RW
        domain_RW = events.domain.take(event_RW)
        parts = []
        for field, table in self.tables.items():
            code_RW = getattr(events, field).take(event_RW)
            if self.training and self.unknown_dropout and field in Vocabularies._fields:
                forgotten_RW = torch.rand(code_RW.shape, device=code_RW.device) < self.unknown_dropout
                code_RW = code_RW.masked_fill(forgotten_RW, UNKNOWN)
            if field == "store":
                code_RW = code_RW.masked_fill(is_target_RW, MASK)
            elif field == "product_line":
                code_RW = torch.where(is_target_RW, MASK + domain_RW, code_RW)
            parts.append(take(table, code_RW))
        parts.append(GAP_SCALE * log_gap(events.hours.take(event_RW), events.hours.take(layout.anchor_RW))[..., None])
        x_RWD = self.project(torch.cat(parts, dim=-1)).float()
        domain_TD = take(self.domain, domain_RW.take(layout.token_T))
        return x_RWD.flatten(0, 1).index_add(0, layout.token_T, domain_TD).view_as(x_RWD)


class Layer(nn.Module):
    """A pre-LayerNorm encoder layer. In causal mode, each head's attention fades with time at a rate that it learns."""

    def __init__(self, settings: ClassifierSettings) -> None:
        super().__init__()
        width = settings.width
        self.heads, self.dropout, self.inner_dropout = settings.heads, settings.dropout, settings.inner_dropout
        self.attention_norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        self.fade_H = nn.Parameter(torch.linspace(0, 0.3, settings.heads)) if settings.causal else None
        self.feed_forward_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, settings.feed_forward)
        self.down = nn.Linear(settings.feed_forward, width)

    def forward(self, x_RWD: Tensor, sight: Sight, only: Layout | None = None) -> Tensor:
        """The output for every token, R by W by D, or for `only` the targets of a layout, T by D."""
        normed_RWD = self.attention_norm(x_RWD)
        if only is None:
            x, attended = x_RWD, self.attend(self.query(normed_RWD), normed_RWD, sight)
        else:
            x, normed_TD = take(x_RWD.flatten(0, 1), only.token_T), take(normed_RWD.flatten(0, 1), only.token_T)
            attended_RQD = self.attend(take(self.query(normed_TD), only.target_RQ), normed_RWD, sight)
            attended = take(attended_RQD.flatten(0, 1), only.query_T)
        x = x + dropout(self.out(attended), self.dropout, self.training)
        hidden = dropout(F.relu(self.up(self.feed_forward_norm(x))), self.inner_dropout, self.training)
        return x + dropout(self.down(hidden), self.dropout, self.training)

    def attend(self, query_RQD: Tensor, normed_RWD: Tensor, sight: Sight) -> Tensor:
        query_RHQE, key_RHWE, value_RHWE = (
            x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for x in (query_RQD, self.key(normed_RWD), self.value(normed_RWD))
        )
        bias_RHQW = sight.mask_RQW[:, None]
        if self.fade_H is not None and sight.gap_RQW is not None:
            bias_RHQW = torch.addcmul(bias_RHQW, -self.fade_H[:, None, None], sight.gap_RQW[:, None])
        scores_RHQW = bias_RHQW.add(query_RHQE @ key_RHWE.mT, alpha=query_RHQE.shape[-1] ** -0.5)
        weights_RHQW = dropout(scores_RHQW.softmax(dim=-1), self.inner_dropout, self.training)
        return (weights_RHQW @ value_RHWE).transpose(1, 2).flatten(2)


class DistanceBias(nn.Module):
    """Lowers a logit by log(1 + km squared), times a rate that depends on the user and the context."""

    SCALE = 2 * EARTH_RADIUS_KM**2  # the squared chord is this times 1 - cos

    def __init__(self, settings: ClassifierSettings) -> None:
        super().__init__()
        self.rate = nn.Linear(settings.width, 1)
        nn.init.zeros_(self.rate.weight)
        nn.init.ones_(self.rate.bias)

    def forward(self, logits_TV: Tensor, z_TD: Tensor, here_T3: Tensor, there_V3: Tensor) -> Tensor:
        # Nearby points cancel, hence float64.
        far_TV = torch.addmm(here_T3.new_full((), 1 + self.SCALE), here_T3, there_V3.T, alpha=-self.SCALE).float().log()
        return torch.addcmul(logits_TV, -self.rate(z_TD).float(), far_TV)


class CopyHead(nn.Module):
    """Lets each past purchase vote for its store: the odds of a store grow by 1 + its votes."""

    SIZE = 16

    def __init__(self, settings: ClassifierSettings) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(settings.width)
        self.key = nn.Linear(settings.width, self.SIZE)
        self.query = nn.Linear(settings.width, self.SIZE + 2)  # and the votes' level, and how fast they fade
        nn.init.zeros_(self.query.weight)
        nn.init.zeros_(self.query.bias)

    def forward(
        self, logits_TV: Tensor, z_TD: Tensor, x_RWD: Tensor, column_RW: Tensor, sight: Sight, layout: Layout
    ) -> Tensor:
        assert sight.gap_RQW is not None
        query_TE, level_T1, fade_T1 = self.query(z_TD).float().split([self.SIZE, 1, 1], dim=-1)
        match_RQW = take(query_TE, layout.target_RQ) @ self.key(self.norm(x_RWD)).mT
        match_TW, mask_TW, gap_TW = (
            take(x.flatten(0, 1), layout.query_T) for x in (match_RQW, sight.mask_RQW, sight.gap_RQW)
        )
        votes_TW = self.log_votes(match_TW, level_T1, fade_T1, gap_TW).exp() * (mask_TW == 0)
        column_TW = take(column_RW, layout.token_T // column_RW.shape[1])
        return logits_TV + torch.zeros_like(logits_TV).scatter_add_(1, column_TW, votes_TW).log1p()

    @classmethod
    def log_votes(cls, match: Array, level: Array, fade: Array, gap: Array) -> Array:
        # The constants are a starting point: a purchase of a week ago multiplies its store's odds by about 5.
        return (match / cls.SIZE**0.5 + (1.5 + level) - (0.3 + fade / 4) * (gap - 5)).clip(max=30)


def log_gap(hours: Tensor, other_hours: Tensor) -> Tensor:
    """Equation 4."""
    return (hours - other_hours).float().abs_().add_(1).log_()


def take(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, with a backward pass that is several times faster."""
    if rows.ndim == 1:
        return table.index_select(0, rows)
    return table.index_select(0, rows.flatten()).view(*rows.shape, *table.shape[1:])


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """`F.dropout`, but on a CPU it spends 16 random bits an element, since drawing them is most of its cost."""
    if not (training and rate):
        return x
    if x.is_cuda:
        return F.dropout(x, rate)
    seed = int(torch.randint(2**62, ()))
    bits = np.random.SFC64(seed).random_raw(x.numel() // 4 + 1).view(np.uint16)[: x.numel()]
    kept = (bits >= round(rate * 2**16)).astype(np.float32)
    return x * torch.from_numpy(kept).view(x.shape).mul_(1 / (1 - rate))


def _table(rows: int, size: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, size) * EMBEDDING_STD)

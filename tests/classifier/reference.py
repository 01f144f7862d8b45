"""The classifier written plainly: a left-padded sequence for each target, through stock `nn.TransformerEncoder`."""

import copy
import math

import numpy as np
import torch
from torch import Tensor, nn

from uvr_core.classifier.inputs import Events
from uvr_core.classifier.model import GAP_SCALE, Transformer
from uvr_core.classifier.packing import Targets
from uvr_core.geo import EARTH_RADIUS_KM
from uvr_core.sequences.vocabulary import MASK

STOCK_NAMES = {
    "attention_norm": "norm1",
    "out": "self_attn.out_proj",
    "feed_forward_norm": "norm2",
    "up": "linear1",
    "down": "linear2",
}


def padded(targets: Targets, length: int) -> tuple[Tensor, Tensor]:
    """T sequences of `length` events that end in their target, and which of the events are not padding."""
    history = targets.end[:, None] + np.arange(1 - length, 0)
    event = np.column_stack([np.maximum(history, 0), targets.event])
    real = np.column_stack([history >= targets.start[:, None], np.ones(len(targets), dtype=bool)])
    return torch.from_numpy(event), torch.from_numpy(real)


def in_stock_names(tensors: dict[str, Tensor], layers: int) -> dict[str, Tensor]:
    """The layers' weights, or their gradients, as `nn.TransformerEncoder` names them."""
    stock = {}
    for layer in (f"layers.{number}" for number in range(layers)):
        for part in ("weight", "bias"):
            projections = [tensors[f"{layer}.{name}.{part}"] for name in ("query", "key", "value")]
            stock[f"{layer}.self_attn.in_proj_{part}"] = torch.cat(projections)
            stock |= {f"{layer}.{new}.{part}": tensors[f"{layer}.{old}.{part}"] for old, new in STOCK_NAMES.items()}
    return stock


class PaddedReference(nn.Module):
    """Starts from a copy of a model's weights, and runs none of its code."""

    def __init__(self, model: Transformer) -> None:
        super().__init__()
        self.settings = settings = model.settings
        self.rest = copy.deepcopy(model)
        layer = nn.TransformerEncoderLayer(
            settings.width, settings.heads, settings.feed_forward, settings.dropout, batch_first=True, norm_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, settings.layers, enable_nested_tensor=False)
        self.encoder.load_state_dict(in_stock_names(model.state_dict(), settings.layers))

    def forward(self, events: Events, event_TL: Tensor, real_TL: Tensor, place_V3: Tensor) -> Tensor:
        rest, steps = self.rest, Events(*(field[event_TL] for field in events))
        x_TLD = self.embed(steps, real_TL)
        if self.settings.causal:
            x_TLD, before_last_TLD = self.encode_causally(x_TLD, steps.hours, real_TL)
        else:
            x_TLD = self.encoder(x_TLD, src_key_padding_mask=~real_TL)
        z_TD = rest.norm(x_TLD[:, -1])
        logits_TV = z_TD @ rest.store_weight.T + rest.store_bias

        if rest.distance is not None:
            km_TV = EARTH_RADIUS_KM * (steps.place[:, -1, None] - place_V3).norm(dim=-1).float()
            logits_TV = logits_TV - rest.distance.rate(z_TD) * torch.log(1 + km_TV**2)
        if rest.copy is not None:
            query_TE, level_T1, fade_T1 = rest.copy.query(z_TD).split([16, 1, 1], dim=-1)
            match_TL = torch.einsum("te,tle->tl", query_TE, rest.copy.key(rest.copy.norm(before_last_TLD))) / 4
            gap_TL = _log_gap(steps.hours[:, -1:] - steps.hours)
            votes_TL = torch.exp(match_TL + 1.5 + level_T1 - (0.3 + fade_T1 / 4) * (gap_TL - 5)) * real_TL
            bought_TLV = nn.functional.one_hot(steps.store, len(place_V3))
            logits_TV = logits_TV + torch.log(1 + (votes_TL[..., None] * bought_TLV)[:, :-1].sum(dim=1))
        return logits_TV

    def embed(self, steps: Events, real_TL: Tensor) -> Tensor:
        embed, domain_T = self.rest.embed, steps.domain[:, -1]
        codes = {field: getattr(steps, field).clone() for field in embed.tables}
        codes["store"][:, -1] = MASK
        if "product_line" in codes:
            codes["product_line"][:, -1] = MASK + domain_T
        if self.settings.causal:
            hours_TL = steps.hours.diff(dim=1, prepend=steps.hours[:, :1]) * real_TL.roll(1, dims=1)
        else:
            hours_TL = steps.hours[:, -1:] - steps.hours
        parts = [nn.functional.embedding(codes[field], table) for field, table in embed.tables.items()]
        x_TLD = embed.project(torch.cat([*parts, GAP_SCALE * _log_gap(hours_TL)[..., None]], dim=-1))
        x_TLD = x_TLD.float() * real_TL[..., None]
        x_TLD[:, -1] += embed.domain[domain_T]
        return x_TLD

    def encode_causally(self, x_TLD: Tensor, hours_TL: Tensor, real_TL: Tensor) -> tuple[Tensor, Tensor]:
        """The last layer's output and input. Each layer has its own bias, so they are called in turn."""
        step_L = torch.arange(real_TL.shape[1], device=real_TL.device)
        visible_TLL = (step_L < step_L[:, None]) & real_TL[:, None] | (step_L == step_L[:, None])
        gap_TLL = _log_gap(hours_TL[:, :, None] - hours_TL[:, None])
        for stock, own in zip(self.encoder.layers, self.rest.layers, strict=True):
            bias_THLL = (-own.fade_H[:, None, None] * gap_TLL[:, None]).masked_fill(~visible_TLL[:, None], -math.inf)
            x_TLD, before_TLD = stock(x_TLD, src_mask=bias_THLL.flatten(0, 1)), x_TLD
        return x_TLD, before_TLD


def _log_gap(hours: Tensor) -> Tensor:
    return torch.log(hours.abs() + 1).float()

"""The transformer for one request, in numpy, where torch's cost for each call would outweigh the arithmetic.

It computes what `model.py` does, which a test holds it to, from weights that are rearranged once:

- Only LayerNorms read the residual stream, and they ignore its mean. So whatever writes to it is centred beforehand,
  and a norm is left with one division.
- A norm's gain and bias are folded into the linear layer after it.
- The last layer has one query, so it projects that back through the keys' weights, and never computes a key or value.

Shapes are named as in `model.py`, with N for the requested stores.
"""

from typing import NamedTuple, Self

import numpy as np
from torch import Tensor, nn

from uvr_core.classifier.inputs import Codebook
from uvr_core.classifier.model import GAP_SCALE, CopyHead, DistanceBias, Layer, Transformer
from uvr_core.clock import HOUR
from uvr_core.geo import unit_vectors
from uvr_core.sequences.events import Context
from uvr_core.sequences.vocabulary import MASK


class Affine(NamedTuple):
    weight: np.ndarray  # inputs by outputs
    bias: np.ndarray

    @classmethod
    def after(cls, norm: nn.LayerNorm, weight: Tensor, bias: Tensor) -> Self:
        """For the output of `_normalised`."""
        gain = norm.weight * len(norm.weight) ** 0.5
        return cls(_array((weight * gain).T), _array(weight @ norm.bias + bias))

    @classmethod
    def centred(cls, linear: nn.Linear) -> Self:
        return cls(_array((linear.weight - linear.weight.mean(0)).T), _array(linear.bias - linear.bias.mean()))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        y = x @ self.weight
        y += self.bias
        return y


class UnbatchedLayer:
    def __init__(self, layer: Layer) -> None:
        self.heads, width = layer.heads, layer.query.in_features
        query, key, value = (
            Affine.after(layer.attention_norm, part.weight * scale, part.bias * scale)
            for part, scale in ((layer.query, (width / self.heads) ** -0.5), (layer.key, 1), (layer.value, 1))
        )
        self.query, self.value_bias = query, value.bias
        self.query_key_value = Affine(*map(np.hstack, zip(query, key, value, strict=True)))
        self.key_HDE, self.value_HDE = (self._by_head(part.weight).copy() for part in (key, value))
        self.fade_H11 = None if layer.fade_H is None else _array(layer.fade_H[:, None, None])
        self.out, self.down = Affine.centred(layer.out), Affine.centred(layer.down)
        self.up = Affine.after(layer.feed_forward_norm, layer.up.weight, layer.up.bias)

    def for_all(self, x_WD: np.ndarray, gap_WW: np.ndarray, mask_WW: np.ndarray | None) -> np.ndarray:
        parts = self.query_key_value(_normalised(x_WD)).reshape(len(x_WD), 3, self.heads, -1)
        query_HWE, key_HWE, value_HWE = parts.transpose(1, 2, 0, 3)
        # Keys come before queries, since numpy reduces over a middle axis far faster than over the last.
        scores_HWQ = key_HWE @ query_HWE.mT
        if mask_WW is not None:
            scores_HWQ += mask_WW
        weights_HWQ = self._softmax(scores_HWQ, gap_WW)
        attended_WD = np.empty_like(x_WD)
        np.matmul(weights_HWQ.mT, value_HWE, out=self._by_head(attended_WD))
        return self._fed_forward(x_WD, attended_WD)

    def for_last(self, x_WD: np.ndarray, gap_WW: np.ndarray) -> np.ndarray:
        normed_WD = _normalised(x_WD)
        # The keys' bias adds the same to each of a head's scores, and its weights sum to 1.
        probe_HD1 = self.key_HDE @ self.query(normed_WD[-1]).reshape(self.heads, -1, 1)
        weights_HW1 = self._softmax(normed_WD @ probe_HD1, gap_WW[:, -1:])
        attended_1D = (weights_HW1.mT @ normed_WD @ self.value_HDE).reshape(1, -1) + self.value_bias
        return self._fed_forward(x_WD[-1:], attended_1D)

    def _softmax(self, scores_HWQ: np.ndarray, gap_WQ: np.ndarray) -> np.ndarray:
        if self.fade_H11 is not None:
            scores_HWQ -= self.fade_H11 * gap_WQ
        scores_HWQ -= scores_HWQ.max(axis=1, keepdims=True)
        np.exp(scores_HWQ, out=scores_HWQ)
        scores_HWQ /= scores_HWQ.sum(axis=1, keepdims=True)
        return scores_HWQ

    def _fed_forward(self, x: np.ndarray, attended: np.ndarray) -> np.ndarray:
        x = x + self.out(attended)
        hidden = self.up(_normalised(x))
        x += self.down(np.maximum(hidden, 0, out=hidden))
        return x

    def _by_head(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), self.heads, -1).transpose(1, 0, 2)


class Unbatched:
    def __init__(self, model: Transformer) -> None:
        self.causal, norm, embed = model.settings.causal, model.norm, model.embed
        self.tables = {field: _array(table) for field, table in embed.tables.items()}
        self.project, self.domain = Affine.centred(embed.project), _array(embed.domain - embed.domain.mean(1, True))
        self.layers = [UnbatchedLayer(layer) for layer in model.layers if isinstance(layer, Layer)]
        weight_DV, self.bias_V = Affine.after(norm, model.store_weight, model.store_bias)
        self.weight_VD = weight_DV.T.copy()
        distance, copy = model.distance, model.copy
        self.rate = distance and Affine.after(norm, distance.rate.weight, distance.rate.bias)
        self.copy_query = copy and Affine.after(norm, copy.query.weight, copy.query.bias)
        self.copy_key = copy and Affine.after(copy.norm, copy.key.weight, copy.key.bias)
        self.mask_WW = np.tril(np.full((model.settings.history + 1,) * 2, -np.inf, dtype=np.float32), -1)

    def logits(
        self, codebook: Codebook, events: Context, rows: np.ndarray, domain: int, store_N: np.ndarray
    ) -> np.ndarray:
        """For the stores with these codes. `events` are the purchases, from catalogue `rows`, and then the request."""
        codes = codebook.codes(events, rows)
        codes["store"][-1], codes["product_line"][-1] = MASK, MASK + domain
        hours_W, tokens = events.time / HOUR, len(events.time)
        gap_WW = np.log1p(np.abs(hours_W[:, None] - hours_W).astype(np.float32))
        own_gap_W = np.concatenate([gap_WW[0, :1], gap_WW.diagonal(1)]) if self.causal else gap_WW[-1]
        parts = [table.take(codes[field], axis=0) for field, table in self.tables.items()]
        x_WD = self.project(np.concatenate([*parts, GAP_SCALE * own_gap_W[:, None]], axis=1))
        x_WD[-1] += self.domain[domain]
        *early, last = self.layers
        for layer in early:
            x_WD = layer.for_all(x_WD, gap_WW, self.mask_WW[:tokens, :tokens] if self.causal else None)
        (z_D,) = _normalised(last.for_last(x_WD, gap_WW))

        logits_N = self.weight_VD.take(store_N, axis=0) @ z_D + self.bias_V.take(store_N)
        if self.rate:
            cosine_N = codebook.place.take(store_N, axis=0) @ unit_vectors(events.lat[-1], events.lon[-1])
            logits_N -= self.rate(z_D) * np.log((1 + DistanceBias.SCALE * (1 - cosine_N)).astype(np.float32))
        if self.copy_query and self.copy_key:
            query = self.copy_query(z_D)
            match_W = self.copy_key(_normalised(x_WD)) @ query[: CopyHead.SIZE]
            votes_W = np.exp(CopyHead.log_votes(match_W, query[-2], query[-1], gap_WW[-1]))
            logits_N += np.log1p(np.bincount(codes["store"], votes_W, len(self.bias_V)).take(store_N))
        return logits_N


def _normalised(x_WD: np.ndarray) -> np.ndarray:
    """LayerNorm of centred rows, but for a factor of the width's root."""
    return x_WD / np.sqrt(np.vecdot(x_WD, x_WD) + x_WD.shape[1] * 1e-5)[:, None]


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy().copy()

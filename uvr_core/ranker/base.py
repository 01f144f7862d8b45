"""The smooth score from which the trees start.

Choice is close to log-linear in distance, popularity and habit. Trees need hundreds of steps and much data to draw
such slopes, which one small hidden layer learns in seconds. CatBoost then boosts what is left.
"""

import json
import math
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from uvr_core.classifier.threads import threads_for
from uvr_core.sequences.ragged import owners, ranges

EPOCHS = 10
SESSIONS_A_STEP = 128
MAX_STEPS = 4000  # beyond which steps take more sessions instead
LEARNING_RATE = 0.01
TOTAL_DECAY = 200  # weight decay times steps, so that more data is regularised less
MAX_DECAY = 0.5
_CHUNK = 65_536  # rows transformed at once


class BaseScore(nn.Module):
    """Shapes: R rows, F features, I inputs (each feature, then a flag for each that can be missing), H hidden."""

    unit: Tensor
    centre: Tensor
    gain: Tensor
    flagged: Tensor
    hidden: Tensor
    bias: Tensor
    out: Tensor
    direct: Tensor

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        for name in ("unit", "centre", "gain"):
            self.register_buffer(name, tensors[name].float())
        self.register_buffer("flagged", tensors["flagged"].long())
        for name in ("hidden", "bias", "out", "direct"):
            self.register_parameter(name, nn.Parameter(tensors[name].float()))

    @classmethod
    def untrained(cls, features_RF: np.ndarray, width: int, rng: np.random.Generator) -> Self:
        """Takes each feature's scale from a sample of the rows."""
        sample_RF = torch.from_numpy(features_RF[rng.choice(len(features_RF), min(len(features_RF), _CHUNK), False)])
        sample_RF = sample_RF.where(sample_RF.isfinite(), torch.nan)
        unit = sample_RF.abs().where(sample_RF != 0, torch.nan).nanquantile(0.25, dim=0).nan_to_num(1)
        squashed_RF = torch.from_numpy(_squash(sample_RF.numpy(), unit.numpy()))
        centre = squashed_RF.nanmean(0).nan_to_num()
        spread = (squashed_RF - centre).square().nanmean(0).sqrt()
        flagged = (sample_RF.isnan().float().mean(0) > 0.001).nonzero()[:, 0]
        inputs = len(unit) + len(flagged)
        return cls(
            {
                "unit": unit,
                "centre": centre,
                # A feature that never varied has no learnt effect, so it must have none when it does vary.
                "gain": torch.where(spread > 1e-4, 1 / spread, 0),
                "flagged": flagged,
                "hidden": torch.from_numpy(rng.uniform(-1, 1, (inputs, width)) / math.sqrt(inputs)),
                "bias": torch.zeros(width),
                "out": torch.from_numpy(rng.uniform(-1, 1, width) / math.sqrt(width)),
                "direct": torch.zeros(inputs),
            }
        )

    def inputs(self, features_RF: np.ndarray) -> Tensor:
        """Made in numpy and in place, which for one request takes a third of torch's time."""
        flagged, features = self.flagged.numpy(), features_RF.shape[1]
        inputs_RI = np.empty((len(features_RF), features + len(flagged)), dtype=np.float32, order="F")
        scaled_RF = _squash(features_RF, self.unit.numpy(), out=inputs_RI[:, :features])
        scaled_RF -= self.centre.numpy()
        with np.errstate(invalid="ignore"):
            scaled_RF *= self.gain.numpy()
        scaled_RF.clip(-6, 6, out=scaled_RF)
        np.copyto(scaled_RF, 0, where=np.isnan(scaled_RF))
        inputs_RI[:, features:] = np.isnan(features_RF[:, flagged])
        return torch.from_numpy(inputs_RI)

    def forward(self, inputs_RI: Tensor) -> Tensor:
        return functional.silu(torch.addmm(self.bias, inputs_RI, self.hidden)) @ self.out + inputs_RI @ self.direct

    @torch.inference_mode()
    def predict(self, features_RF: np.ndarray) -> np.ndarray:
        with threads_for(min(len(features_RF), _CHUNK) * self.hidden.numel()):
            return np.concatenate([self(self.inputs(chunk)).numpy() for chunk in _chunks(features_RF)])

    @torch.inference_mode()
    def contributions(self, features_RF: np.ndarray) -> np.ndarray:
        """Each feature's part in the score, against a row of averages. The parts sum to the difference exactly."""
        inputs_RI = self.inputs(features_RF)
        shift_RH = inputs_RI @ self.hidden
        secant_RH = ((functional.silu(self.bias + shift_RH) - functional.silu(self.bias)) / shift_RH).nan_to_num(
            0, 0, 0
        )
        parts_RI = inputs_RI * ((secant_RH * self.out) @ self.hidden.T + self.direct)
        features = len(self.unit)
        return parts_RI[:, :features].index_add(1, self.flagged, parts_RI[:, features:]).numpy()

    def to_json(self) -> str:
        return json.dumps({name: tensor.tolist() for name, tensor in self.state_dict().items()})

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls({name: torch.tensor(values) for name, values in json.loads(text).items()})


def fit_base(
    features_RF: np.ndarray,
    offsets: np.ndarray,
    targets_R: np.ndarray,
    baseline_R: np.ndarray,
    width: int,
    seed: int,
) -> BaseScore:
    """Minimises each session's softmax cross-entropy. `targets_R` are labels times session weights."""
    rng = np.random.default_rng(seed)
    model = BaseScore.untrained(features_RF, width, rng)
    inputs_RI = torch.cat([model.inputs(chunk) for chunk in _chunks(features_RF)]).contiguous()
    targets, baseline = (torch.tensor(values, dtype=torch.float32) for values in (targets_R, baseline_R))
    sessions = len(offsets) - 1
    steps_an_epoch = min(math.ceil(sessions / SESSIONS_A_STEP), MAX_STEPS // EPOCHS)
    steps = EPOCHS * steps_an_epoch
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=min(TOTAL_DECAY / steps, MAX_DECAY), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, total_steps=steps, pct_start=0.15, cycle_momentum=False
    )
    for _ in range(EPOCHS):
        for chosen in np.array_split(rng.permutation(sessions), steps_an_epoch):
            row_numbers, row_offsets = ranges(offsets[chosen], offsets[chosen + 1])
            rows, session = torch.from_numpy(row_numbers), torch.from_numpy(owners(row_offsets))
            scores = (model(inputs_RI[rows]) + baseline[rows]).double()
            log_total = scores.new_zeros(len(chosen)).index_add(0, session, scores.exp()).log()
            optimizer.zero_grad()
            ((log_total[session] - scores) @ targets[rows].double() / len(chosen)).backward()
            optimizer.step()
            schedule.step()
    return model


def _squash(features_RF: np.ndarray, unit: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Linear near zero and logarithmic beyond `unit`, which suits counts, shares and distances alike."""
    size_RF = np.abs(features_RF, out=out)
    with np.errstate(over="ignore"):
        size_RF /= unit
    size_RF += 1  # numpy's log is vectorised where its log1p is not
    np.log(size_RF, out=size_RF)
    return np.copysign(size_RF, features_RF, out=size_RF)


def _chunks(features_RF: np.ndarray) -> list[np.ndarray]:
    return [features_RF[start : start + _CHUNK] for start in range(0, len(features_RF), _CHUNK)]

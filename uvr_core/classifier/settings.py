"""The classifier's settings. A plain dataclass, which the config validates, so that pydantic is not needed here."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from uvr_core.sequences.batch import MAX_PURCHASES


@dataclass(frozen=True)
class ClassifierSettings:
    """The defaults are the default recipe. docs/classifier.md explains each setting."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "allow_inf_nan": False}

    targets: Literal["every", "last"] = "every"
    attention: Literal["causal", "bidirectional"] = "causal"
    history: int = 32
    history_stride: int = 16

    layers: int = 2
    heads: int = 2
    width: int = 64
    feed_forward: int = 128
    store_size: int = 64
    cell_size: int = 16
    product_line_size: int = 8
    hour_size: int = 8
    weekday_size: int = 4
    week_size: int = 0
    cell_resolution: int = 7
    copy_head: bool = True
    distance_bias: bool = True

    dropout: float = 0.1
    inner_dropout: float = 0.0
    unknown_dropout: float = 0.1
    label_smoothing: float = 0.1
    cs_weight: float = 1.5
    new_weight: float = 2.0
    rec_weight: float = 1.0

    epochs: int = 6
    target_budget: int | None = 2_000_000
    batch_size: int = 256
    learning_rate: float = 5e-3
    weight_decay: float = 0.5
    decay_epochs: tuple[int, ...] | None = None

    validation_share: float = 0.1
    neighbour_km: float = 5.0

    slice_epochs: int = 1
    slice_learning_rate: float = 3e-3
    replay: float = 1.0

    def __post_init__(self) -> None:
        for requirement, (holds, names) in _RANGES.items():
            for name in names.split():
                value = getattr(self, name)
                if value is not None and not holds(value):
                    raise ValueError(f"{name} must be {requirement}, not {value!r}")
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.history_stride > self.history:
            raise ValueError(f"history_stride ({self.history_stride}) must not exceed history ({self.history})")

    @property
    def causal(self) -> bool:
        return self.attention == "causal"

    def multiply_adds_a_target(self, stores: int) -> int:
        """Roughly. A causal target brings one history token along, and a bidirectional one about ten."""
        a_token = self.layers * self.width * (4 * self.width + 2 * self.feed_forward)
        return (2 if self.causal else 10) * a_token + stores * self.width


_RANGES: dict[str, tuple[Any, str]] = {
    "'every' or 'last'": (lambda value: value in ("every", "last"), "targets"),
    "'causal' or 'bidirectional'": (lambda value: value in ("causal", "bidirectional"), "attention"),
    "positive": (
        lambda value: 0 < value < math.inf,
        "history_stride layers heads width feed_forward store_size cs_weight new_weight rec_weight epochs "
        "target_budget batch_size learning_rate neighbour_km slice_epochs slice_learning_rate",
    ),
    "0 or more": (
        lambda value: 0 <= value < math.inf,
        "cell_size product_line_size hour_size weekday_size week_size weight_decay replay",
    ),
    "at least 0 and under 1": (
        lambda value: 0 <= value < 1,
        "dropout inner_dropout unknown_dropout label_smoothing validation_share",
    ),
    f"from 1 to {MAX_PURCHASES}": (lambda value: 1 <= value <= MAX_PURCHASES, "history"),
    "from 0 to 8": (lambda value: 0 <= value <= 8, "cell_resolution"),
    "positive numbers": (lambda value: all(epoch > 0 for epoch in value), "decay_epochs"),
}

# Sections 4.1 and 4.4.1. The paper omits the history, the embedding sizes, dropout, the weights and the radius.
_V3: dict[str, Any] = {
    "targets": "last",
    "attention": "bidirectional",
    "history": 50,
    "history_stride": 1,
    "layers": 4,
    "heads": 6,
    "width": 192,
    "feed_forward": 384,
    "store_size": 64,
    "cell_size": 24,
    "product_line_size": 8,
    "hour_size": 8,
    "weekday_size": 4,
    "week_size": 4,
    "cell_resolution": 8,
    "copy_head": False,
    "distance_bias": False,
    "dropout": 0.1,
    "inner_dropout": 0.1,
    "unknown_dropout": 0.0,
    "label_smoothing": 0.2,
    "cs_weight": 1.5,
    "new_weight": 2.0,
    "rec_weight": 1.0,
    "epochs": 12,
    "target_budget": None,
    "batch_size": 256,
    "learning_rate": 1e-3,
    "weight_decay": 0.15,
    "decay_epochs": (4, 6, 7),
    "validation_share": 0.1,
    "neighbour_km": 5.0,
}
_V2 = _V3 | {"heads": 4, "width": 128, "feed_forward": 160, "product_line_size": 0, "epochs": 15}

# What each of the paper's versions changes from the defaults.
PAPER_RECIPES: dict[str, dict[str, Any]] = {"paper": _V3, "paper-v2": _V2, "paper-v1": _V2 | {"label_smoothing": 0.0}}

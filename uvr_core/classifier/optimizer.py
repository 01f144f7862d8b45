"""The optimiser."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw


class AdamW:
    """Torch's fused AdamW. Its class would spend a second importing the compiler, a third of a small training."""

    def __init__(self, model: nn.Module, weight_decay: float) -> None:
        self.parameters: list[Tensor] = list(model.parameters())
        self.weight_decay = weight_decay
        self.means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.steps = [parameter.new_zeros(()) for parameter in self.parameters]

    def step(self, loss: Tensor, learning_rate: float) -> None:
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, self.parameters)]
        with torch.no_grad():
            adamw(
                *(self.parameters, gradients, self.means, self.squares, [], self.steps),
                lr=learning_rate,
                weight_decay=self.weight_decay,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
                fused=True,
            )

    def moments(self) -> dict[str, np.ndarray]:
        return {str(number): tensor.cpu().numpy() for number, tensor in enumerate(self._state())}

    def set_moments(self, moments: dict[str, np.ndarray]) -> None:
        for number, tensor in enumerate(self._state()):
            tensor.copy_(torch.from_numpy(moments[str(number)]))

    def _state(self) -> list[Tensor]:
        return self.means + self.squares + self.steps

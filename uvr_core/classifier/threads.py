"""How many CPU threads a step of a network can use."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

MULTIPLY_ADDS_A_THREAD = 100_000_000


@contextmanager
def threads_for(multiply_adds_a_step: float) -> Iterator[None]:
    """Small steps gain nothing from more threads, and on a busy machine they stall waiting for each other."""
    available = torch.get_num_threads()
    wanted = 1 + int(multiply_adds_a_step / MULTIPLY_ADDS_A_THREAD)
    if wanted >= available:
        yield
        return
    torch.set_num_threads(wanted)
    try:
        yield
    finally:
        torch.set_num_threads(available)

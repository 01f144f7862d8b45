"""Purchases, requests and stores as the tensors that the model reads."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from uvr_core.clock import HOUR
from uvr_core.geo import unit_vectors
from uvr_core.sequences.batch import StoreTable
from uvr_core.sequences.events import Context, parent_cells
from uvr_core.sequences.vocabulary import UNKNOWN, Vocabulary

NO_DOMAIN = -1


class Vocabularies(NamedTuple):
    store: Vocabulary
    product_line: Vocabulary
    cell: Vocabulary

    @classmethod
    def of(cls, store: list[str], product_line: list[str], cell: list[int]) -> Self:
        return cls(
            Vocabulary(np.unique(np.array(store, dtype=object))),
            Vocabulary(np.unique(np.array(product_line, dtype=object))),
            Vocabulary(np.unique(np.array(cell, dtype=np.int64))),
        )


class Events(NamedTuple):
    """Purchases and requests, a row each. At a target, the model masks `store` and `product_line`."""

    store: Tensor
    product_line: Tensor
    cell: Tensor
    hour: Tensor
    weekday: Tensor
    week: Tensor
    domain: Tensor
    hours: Tensor  # since the epoch, float64
    place: Tensor  # a unit vector, float64


class Candidates(NamedTuple):
    """The stores to compute logits for. The first must be `UNKNOWN`, which stands for all the others."""

    store: Tensor
    place: Tensor


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy from pinned memory does not make the host wait for the GPU."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def is_listed(stores: StoreTable, rows: np.ndarray) -> np.ndarray:
    return np.append(~np.isnan(stores.lat), False)[np.minimum(rows, len(stores))]


@dataclass(frozen=True)
class Codebook:
    """One catalogue in the terms of one set of vocabularies."""

    # By catalogue row, with one more row for every store that the catalogue lacks.
    store: np.ndarray
    product_line: np.ndarray
    is_foreign: np.ndarray  # of a domain in which the vocabulary has no store
    # By store code.
    domain: np.ndarray
    place: np.ndarray

    cells: Vocabulary
    cell_resolution: int

    @classmethod
    def of(cls, stores: StoreTable, vocabularies: Vocabularies, cell_resolution: int) -> Self:
        store = np.where(np.isnan(stores.lat), UNKNOWN, vocabularies.store.codes(stores.store_id))
        product_line = vocabularies.product_line.codes(stores.product_line)
        known = store != UNKNOWN
        domain = np.full(len(vocabularies.store), NO_DOMAIN)
        domain[store[known]] = stores.domain[known]
        place = np.zeros((len(vocabularies.store), 3))
        place[store[known]] = _places(stores.lat[known], stores.lon[known])
        store, product_line = np.append(store, UNKNOWN), np.append(product_line, UNKNOWN)
        is_foreign = np.append(~np.isnan(stores.lat) & ~np.isin(stores.domain, domain), False)
        return cls(store, product_line, is_foreign, domain, place, vocabularies.cell, cell_resolution)

    def store_codes(self, rows: np.ndarray) -> np.ndarray:
        return self.store.take(rows, mode="clip")

    def codes(self, context: Context, rows: np.ndarray) -> dict[str, np.ndarray]:
        """By field of `Events`, the rows of its embedding."""
        return {
            "store": self.store_codes(rows),
            "product_line": self.product_line.take(rows, mode="clip"),
            "cell": self.cells.codes(parent_cells(context.cell, self.cell_resolution)),
            "hour": context.hour,
            "weekday": context.weekday,
            "week": context.week,
        }

    def events(self, context: Context, rows: np.ndarray, domain: np.ndarray, device: torch.device) -> Events:
        codes = (*self.codes(context, rows).values(), domain)
        return Events(
            *to_device(np.array(codes, dtype=np.int64), device),
            *(to_device(array, device) for array in (context.time / HOUR, _places(context.lat, context.lon))),
        )

    def candidates(self, codes: np.ndarray, device: torch.device) -> Candidates:
        return Candidates(to_device(codes, device), to_device(self.place[codes], device))


def _places(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    return unit_vectors(lat.astype(np.float64), lon.astype(np.float64))

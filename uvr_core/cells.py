"""H3 cells as int64 ids."""

import numpy as np
from h3.api.basic_int import latlng_to_cell

RESOLUTION = 8


def cell_at(lat: float, lon: float) -> int:
    """At the paper's resolution."""
    return latlng_to_cell(lat, lon, RESOLUTION)


def cells_at(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    # H3 converts one point a call, and addresses repeat.
    places, position = np.unique(lat + 1j * lon, return_inverse=True)
    return np.array([cell_at(place.real, place.imag) for place in places.tolist()], dtype=np.int64)[position]

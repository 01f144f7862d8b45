"""H3 cells as int64 ids."""

import numpy as np
from h3.api.basic_int import latlng_to_cell

RESOLUTION = 8


def cells_at(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """The cell of each point, at the paper's resolution."""
    # H3 converts one point a call, and addresses repeat.
    places, position = np.unique(lat + 1j * lon, return_inverse=True)
    cells = [latlng_to_cell(place.real, place.imag, RESOLUTION) for place in places.tolist()]
    return np.array(cells, dtype=np.int64)[position]

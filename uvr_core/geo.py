"""Distances on the globe."""

import numpy as np

EARTH_RADIUS_KM = 6371.0088


def unit_vectors(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Points as rows of (x, y, z), so that many distances share one set of sines and cosines."""
    lat, lon = np.radians(lat), np.radians(lon)
    radius = np.cos(lat)
    vectors = np.empty((*np.broadcast(lat, lon).shape, 3), radius.dtype)
    vectors[..., 0], vectors[..., 1], vectors[..., 2] = radius * np.cos(lon), radius * np.sin(lon), np.sin(lat)
    return vectors


def distance_km(here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """The Haversine distance between unit vectors, which broadcast against each other."""
    chord = here - there
    half_chord = np.sqrt(np.einsum("...i,...i->...", chord, chord)) / 2
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(half_chord, 1))


def within_km(here: np.ndarray, there: np.ndarray, radius_km: np.ndarray | float) -> np.ndarray:
    """Whether each of `here` (rows) is within reach of each of `there` (columns), a radius for each column."""
    return here @ there.T >= np.cos(np.minimum(radius_km / EARTH_RADIUS_KM, np.pi))

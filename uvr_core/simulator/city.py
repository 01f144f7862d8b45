"""A city's place and period. No store delivers to another city, so each is simulated alone."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from uvr_core.clock import Clock
from uvr_core.countries import packaged_timezones
from uvr_core.geo import EARTH_RADIUS_KM
from uvr_core.simulator.catalogue import catalogue
from uvr_core.simulator.sizes import Size

DISTRICTS = 12
_KM_A_DEGREE = np.radians(EARTH_RADIUS_KM)


@dataclass(frozen=True)
class City:
    code: str  # begins the ids of its stores, users, sessions and orders
    size: Size  # of the whole country
    share: float  # of the country's stores, users and orders
    clock: Clock
    first_day: date
    centre: np.ndarray  # latitude and longitude
    districts_km: np.ndarray  # east and north of the centre; the first is downtown

    def midnight(self, day: int) -> int:
        """The instant at which a day begins. The first simulated day is 0."""
        return self.clock.midnight(self.first_day + timedelta(days=int(day)))

    def addresses(self, district: np.ndarray, spread_km: float, rng: np.random.Generator) -> np.ndarray:
        """Rows of latitude and longitude, scattered around the given districts."""
        east, north = (self.districts_km[district] + rng.normal(0, spread_km, (len(district), 2))).T
        degrees = np.stack([north, east / np.cos(np.radians(self.centre[0]))], axis=1) / _KM_A_DEGREE
        return np.round(self.centre + degrees, 5)


def found_city(country: str, size: Size, number: int, end: date, rng: np.random.Generator) -> City:
    """The country's city of that number. The first is the largest."""
    weights = np.arange(1, size.cities + 1) ** -0.3
    # A sunflower spiral covers a disc evenly, so that no seed gives a city of islands.
    step = np.arange(DISTRICTS)
    spiral = 1.05 * np.sqrt(step) * np.exp(1j * (2.4 * step + rng.uniform(0, 2 * np.pi)))
    return City(
        code=f"{number:02d}",
        size=size,
        share=weights[number] / weights.sum(),
        clock=Clock(packaged_timezones()[country]),
        first_day=end - timedelta(days=size.days),
        centre=np.array(catalogue().centres[country]) + np.array(divmod(number, 4)) * [0.3, 0.6],
        districts_km=np.stack([spiral.real, spiral.imag], axis=1) + rng.normal(0, 0.3, (DISTRICTS, 2)),
    )

"""How big a simulated country is."""

from dataclasses import dataclass
from datetime import date

# Fixed, so that the same command always writes the same data.
DEFAULT_END = date(2026, 6, 1)


@dataclass(frozen=True)
class Size:
    orders: int  # a target: what people buy decides the count
    users: int
    stores: int
    cities: int
    days: int
    logged_days: int  # sessions and slates are kept for the last days only
    logged_users: float = 1.0  # and for this share of the users
    retail_share: float = 0.3  # of stores and of sessions


SIZES = {
    # More retail, so that both domains have enough trials for the gate.
    "tiny": Size(orders=7_500, users=950, stores=60, cities=1, days=70, logged_days=56, retail_share=0.42),
    "demo": Size(orders=40_000, users=4_800, stores=250, cities=2, days=120, logged_days=45),
    "medium": Size(orders=300_000, users=33_000, stores=1_000, cities=4, days=150, logged_days=56),
    "large": Size(
        orders=5_000_000, users=500_000, stores=10_000, cities=19, days=180, logged_days=45, logged_users=0.27
    ),
}

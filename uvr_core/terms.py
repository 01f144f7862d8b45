"""The two closed sets that every part shares. Arrays hold a member's position in its tuple."""

from typing import Literal, get_args

Domain = Literal["restaurant", "retail"]
DOMAINS: tuple[Domain, ...] = get_args(Domain)

# Equation 2 of the paper: a user's first purchase, their first from a store, and a reorder.
PURCHASE_TYPES = ("cs", "new", "rec")
CS, NEW, REC = range(3)

"""The closed sets that every part shares. Arrays hold a member's position in its tuple."""

from typing import Final, Literal, get_args

Domain = Literal["restaurant", "retail"]
DOMAINS: tuple[Domain, ...] = get_args(Domain)

# What a registered model ranks: one domain's slates, or the tag collections of both. It stands where a domain does
# in names, options and records.
Scope = Literal[Domain, "collections"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
COLLECTIONS: Final = "collections"

# Equation 2 of the paper: a user's first purchase, their first from a store, and a reorder.
PURCHASE_TYPES = ("cs", "new", "rec")
CS, NEW, REC = range(3)

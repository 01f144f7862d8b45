"""What the online store needs of a database: named spaces of keys, consistent reads and compare-and-set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from uvr_core.errors import UvrError

Address = tuple[str, str]  # a space and a key in it
Values = Mapping[Address, bytes | None]  # None stands for an absent key


class OnlineStoreError(UvrError):
    """The online store is out of reach, or holds nothing usable for a country."""


@dataclass(frozen=True)
class Change:
    """Sets all of `values` at once, provided that all of `expected` still holds."""

    values: Values
    expected: Values = field(default_factory=dict)


class Backend(Protocol):
    """Threads may share one. Every method raises OnlineStoreError when the database fails."""

    def read(self, addresses: Sequence[Address], *, urgent: bool = False) -> list[bytes | None]:
        """The values as they stood at one moment. An urgent read gives up at the deadline."""

    def commit(self, changes: Sequence[Change]) -> list[bool]:
        """Whether each change was made."""

    def scan(self, space: str) -> Iterator[tuple[str, bytes]]:
        """At least once, every key that is in the space throughout the scan, with its value."""

    def spaces(self, prefix: str) -> list[str]: ...

    def drop(self, space: str) -> None: ...

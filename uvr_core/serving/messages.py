"""Requests and answers, the same over HTTP, in Python and through MLflow."""

import unicodedata
from collections import Counter
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, Literal, NotRequired, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
    with_config,
)
from typing_extensions import TypedDict

from uvr_core.errors import UvrError
from uvr_core.serving.live import CLOCK_SKEW, Event
from uvr_core.serving.store import now
from uvr_core.terms import Domain

MAX_CANDIDATES = 10_000
MAX_EVENTS = 1_000
MAX_ID_LENGTH = 256
_EPOCH = datetime.fromtimestamp(0, ZoneInfo("UTC"))


class RequestError(UvrError):
    """A request is malformed."""

    @classmethod
    def of(cls, error: ValidationError) -> Self:
        """Names the first few faults. It quotes no value, since a value may be an address."""
        faults = error.errors(include_input=False, include_url=False, include_context=False)[:5]
        described = (f"{'.'.join(map(str, fault['loc']))[:200] or 'request'}: {fault['msg'][:200]}" for fault in faults)
        return cls("; ".join(described).replace("Value error, ", ""))


def _in_this_century(time: datetime) -> datetime:
    if not 2000 <= time.year < 2100:
        raise ValueError("the year must be from 2000 to 2099")
    return time


# As in the input tables, padding is no part of an id.
Id = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_ID_LENGTH)]
Country = Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9_]{1,15}$", examples=["FIN"])]
Time = Annotated[datetime, AfterValidator(_in_this_century), Field(description="Without a zone, the country's time.")]
Number = Annotated[float, Field(allow_inf_nan=False)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Located(Message):
    lat: Number = Field(ge=-90, le=90, description="Of the delivery address.")
    lon: Number = Field(ge=-180, le=180)

    @model_validator(mode="after")
    def _off_null_island(self) -> Self:
        if self.lat == self.lon == 0:
            raise ValueError("lat and lon are both 0, which stands for a missing place")
        return self


@with_config(extra="allow")
class Candidate(TypedDict, extra_items=Number | None):  # type: ignore[call-arg]
    """A store with request-time features, such as `delivery_price`."""

    store_id: Id


_CandidateOrId = Annotated[Candidate | Id, Field(union_mode="left_to_right")]


class RankRequest(Located):
    country: Country
    domain: Domain
    user_id: Id | None = Field(description="Null, or an id that is not known, gets the cold-start prior.")
    time: Time | None = Field(default=None, description="Now, if left out. Without a zone, the country's time.")
    candidates: Annotated[list[_CandidateOrId], Field(max_length=MAX_CANDIDATES, fail_fast=True)] | None = Field(
        default=None, description="If left out, the open stores that deliver to the address."
    )
    tag: Annotated[Id, AfterValidator(lambda tag: unicodedata.normalize("NFC", tag))] | None = Field(
        default=None,
        description="Keeps only the candidates with this tag, and ranks them as a collection if a model does.",
    )
    limit: int | None = Field(default=None, ge=1, description="The most stores to return.")
    explain: bool = Field(default=False, description="Adds each store's main feature contributions.")

    @cached_property
    def store_ids(self) -> list[str]:
        return [given if isinstance(given, str) else given["store_id"] for given in self.candidates or ()]

    @model_validator(mode="after")
    def _distinct_candidates(self) -> Self:
        store_ids = self.store_ids
        if len(set(store_ids)) < len(store_ids):
            raise ValueError(f"candidates holds the store {Counter(store_ids).most_common(1)[0][0]!r} more than once")
        return self


class Contribution(TypedDict):
    feature: str
    value: float | None
    contribution: float


class RankedStore(TypedDict):
    store_id: str
    score: float
    contributions: NotRequired[list[Contribution]]


class Ranking(TypedDict):
    """`degraded` means that the online store failed, so the user was ranked as a stranger."""

    model_version: int | None
    snapshot: str  # its as_of
    degraded: bool
    stores: list[RankedStore]
    model: NotRequired[Literal["collections"]]  # where `model_version` is not that of the domain's ranker
    other_domain: NotRequired[list[str]]  # candidates that are ranked last for it
    missing_features: NotRequired[list[str]]
    ignored_features: NotRequired[list[str]]


class _UserEvent(Message):
    id: Id = Field(description="A purchase's is its `order_id`. An event is counted once, however often it is sent.")
    user_id: Id
    store_id: Id
    time: Time
    session_started_at: Time | None = Field(
        default=None, description="The `started_at` that the sessions table will have."
    )

    def _instant(self, time: datetime, timezone: str) -> int:
        instant = instant_of(time, timezone)
        if instant > now() + CLOCK_SKEW:
            raise RequestError(f"event {self.id!r} is in the future: check its time zone")
        return instant

    def _click(self, click_id: str, timezone: str) -> Event:
        stamp = self._instant(self.session_started_at or self.time, timezone)
        return Event(stamp, click_id, "click", self.store_id, at_session_start=self.session_started_at is not None)


class Click(_UserEvent):
    type: Literal["click"]

    def stored(self, timezone: str) -> list[Event]:
        return [self._click(self.id, timezone)]


class Purchase(_UserEvent, Located):
    type: Literal["purchase"]
    basket_value: Number | None = Field(default=None, ge=0, le=1e15)

    def stored(self, timezone: str) -> list[Event]:
        instant = self._instant(self.time, timezone)
        purchase = Event(instant, self.id, "purchase", self.store_id, self.lat, self.lon, self.basket_value)
        if self.session_started_at is None:
            return [purchase]
        # As in extraction, a purchase implies a click and never precedes its session. No id starts with a space.
        click = self._click(f" {self.id}", timezone)
        return [purchase._replace(time=max(instant, click.time)), click]


class EventsRequest(Message):
    country: Country
    events: list[Annotated[Purchase | Click, Field(discriminator="type")]] = Field(
        max_length=MAX_EVENTS, fail_fast=True
    )

    def by_user(self, timezone: str) -> dict[str, list[Event]]:
        events: dict[str, list[Event]] = {}
        for event in self.events:
            events.setdefault(event.user_id, []).extend(event.stored(timezone))
        return events


def instant_of(time: datetime, timezone: str) -> int:
    zoned = time if time.tzinfo else time.replace(tzinfo=ZoneInfo(timezone))
    return (zoned - _EPOCH) // timedelta(microseconds=1)

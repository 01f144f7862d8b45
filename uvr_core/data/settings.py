"""How a team's exports are read."""

from typing import Literal

from pydantic import Field, PositiveInt

from uvr_core.settings import Settings
from uvr_core.terms import Domain

TableName = Literal["stores", "orders", "sessions", "slates"]


class DataSettings(Settings):
    columns: dict[TableName, dict[str, str]] = Field(default={})  # by table, UVR's name for a column: the export's
    domain_names: dict[str, Domain] = Field(default={})  # the export's name for a domain: UVR's
    date_format: str | None = None  # strftime, for times that are not ISO 8601
    decimal_mark: Literal[".", ","] | None = None  # needed only where numbers can be read both ways
    encoding: Literal["utf-8", "utf-16", "latin-1"] = "utf-8"

    max_bad_share: float = Field(default=0.05, ge=0, lt=1)  # of a table's rows; past it, the run refuses
    anonymous_user_ids: tuple[str, ...] = ("anonymous", "guest")  # in any case; "" stands for an empty id
    max_daily_orders: PositiveInt = 50  # a user with more in one day is a bot

"""The balance of trials and reorders: the settings that a sweep tries, and the one it chooses (section 6.2)."""

from datetime import date
from typing import Annotated, Literal, Self

import polars as pl
from pydantic import BaseModel, Field, ValidationError

from uvr_core.errors import ConfigError, DataError
from uvr_core.evaluation.metrics import changes
from uvr_core.evaluation.results import Change
from uvr_core.ranker.settings import RankerSettings
from uvr_core.settings import Settings
from uvr_core.terms import DOMAINS, NEW, REC, Domain

Setting = dict[str, int | float | None]  # of the config's `ranker` section
Reference = Literal["production", "trial weight 1"]

TRIAL_WEIGHTS = (1.0, 1.5, 2.0, 3.0, 5.0, 8.0)
MAX_PAIRS = (5, 20)


class Request(Settings):
    """Empty lists stand for the defaults. The limits admit the paper's 3 by 50 settings."""

    trial_weights: list[Annotated[float, Field(gt=0, le=1000)]] = Field([], max_length=20)
    negatives: list[Annotated[int, Field(gt=0, le=100_000)]] = Field([], max_length=50)
    max_reorder_loss: float = Field(0.15, ge=0, lt=1)

    @classmethod
    def checked(cls, **given: object) -> Self:
        try:
            return cls.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            raise ConfigError("; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())) from None

    def grid(self, current: RankerSettings, has_slates: bool) -> list[Setting]:
        """The settings to try, those that share their training rows side by side.

        The first is the current one at trial weight 1, and the current one itself is always among them.
        """
        weights = [1.0, *sorted({*(self.trial_weights or TRIAL_WEIGHTS), current.trial_weight} - {1.0})]
        if current.loss == "PairLogit":
            lever, counts = "max_pairs", [current.max_pairs, *(self.negatives or MAX_PAIRS)]
        elif current.training_rows == "sampled" or not has_slates:
            around = [max(current.negatives // 2, 1), 2 * current.negatives]
            lever, counts = "negatives", [current.negatives, *(self.negatives or around)]
        elif self.negatives:
            raise ConfigError(f"negatives: {current.loss} on the impressed stores samples none, so leave them out")
        else:
            return [{"trial_weight": weight} for weight in weights]
        return [{"trial_weight": weight, lever: count} for count in dict.fromkeys(counts) for weight in weights]


class Point(BaseModel):
    setting: Setting
    uplift: dict[str, Change]  # by segment, over all domains' sessions
    reorder_uplift: dict[Domain, float]

    @classmethod
    def of(cls, setting: Setting, ranks: pl.DataFrame) -> Self:
        """`ranks` has each session's `domain`, and the scorers `ranker` and `reference`."""
        uplift = changes(ranks, "ranker", "reference")
        if not {"new", "rec"} <= uplift.keys():
            raise DataError("the validation days need both trials and reorders: raise windows.validation_days")
        reorders = ranks.filter(pl.col("type") == REC).group_by("domain")
        ratios = reorders.agg(pl.col("ranker").sum() / pl.col("reference").sum()).sort("domain")
        return cls(setting=setting, uplift=uplift, reorder_uplift={DOMAINS[d]: ratio - 1 for d, ratio in ratios.rows()})

    @property
    def trial_uplift(self) -> float:
        return self.uplift["new"].relative

    @property
    def worst_reorder_uplift(self) -> float:
        """The domains share a setting, and a large one must not hide a small one's loss."""
        return min(self.reorder_uplift.values())

    @property
    def label(self) -> str:
        return ", ".join(f"{name} {'all' if value is None else f'{value:g}'}" for name, value in self.setting.items())


class Sweep(BaseModel):
    country: str
    first_day: date  # of the validation window
    last_day: date
    reference: Reference
    max_reorder_loss: float
    points: list[Point]

    def allows(self, point: Point) -> bool:
        return point.trial_uplift >= 0 and point.worst_reorder_uplift >= -self.max_reorder_loss

    @property
    def chosen(self) -> Point | None:
        """The largest trial uplift that is not negative and keeps each domain's reorder loss within the bound."""
        return max(filter(self.allows, self.points), key=lambda point: point.trial_uplift, default=None)

    @property
    def frontier(self) -> list[Point]:
        """The points that no other beats on both counts, from most trials to most reorders."""
        found: list[Point] = []
        for point in sorted(self.points, key=lambda p: (-p.trial_uplift, -p.worst_reorder_uplift)):
            if not found or point.worst_reorder_uplift > found[-1].worst_reorder_uplift:
                found.append(point)
        return found

    @property
    def verdict(self) -> str:
        if not (chosen := self.chosen):
            return (
                f"No setting keeps the trial MRR of {self.reference} "
                f"and loses at most {self.max_reorder_loss:.0%} of its reorder MRR."
            )
        return (
            f"Chose {chosen.label}. Against {self.reference}, trial MRR changes by {chosen.trial_uplift:+.1%}, "
            f"and reorder MRR by {chosen.worst_reorder_uplift:+.1%} in the domain that fares worst."
        )


def covers(production: pl.DataFrame, ranks: pl.DataFrame) -> bool:
    """Whether production ranked trials and reorders in every domain that has them, and so can be the reference."""
    needed = ranks.filter(pl.col("type").is_in([NEW, REC])).join(production, "session", "left")
    return bool(needed.group_by("domain", "type").agg(pl.col("reference").is_not_null().any())["reference"].all())

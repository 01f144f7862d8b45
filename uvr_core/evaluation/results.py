"""What an evaluation found: the record that MLflow, the report and the closing table are made from."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from uvr_core.terms import PURCHASE_TYPES, Scope

SCORERS = ("benchmark", "production", "classifier", "ranker")
# `untried` is `new` with the user's known stores taken out of the slate, so that demoting them cannot raise it.
SEGMENTS = (*PURCHASE_TYPES, "all", "untried")


class Estimate(BaseModel):
    """A mean reciprocal rank with its two-sigma interval, sessions being clustered by user."""

    mrr: float
    low: float
    high: float
    sessions: int


class Change(BaseModel):
    """MRR relative to the champion's on the same sessions: -0.05 is 5% worse. The interval is 95%, by user."""

    relative: float
    low: float
    high: float
    sessions: int


class Decision(BaseModel):
    blocks: list[str]  # why the model may not go live; none means that it passed
    warnings: list[str]

    @property
    def passed(self) -> bool:
        return not self.blocks


class RankerSummary(BaseModel):
    trees: int  # 0 for the towers, whose curve is the training loss after each epoch
    train_sessions: int
    train_rows: int
    validation_sessions: int
    outside_slate: int  # training and validation purchases left out, since their store was not a candidate
    validation_metric: str
    validation_curve: list[float]  # after each tree
    importance: dict[str, float]  # by feature, in percent


class Measures(BaseModel):
    """By segment."""

    mrr: dict[str, Estimate]
    recall: dict[str, Estimate]


class Calibration(BaseModel):
    """In events. `misplaced` sums the gap between the other two over bins of the predicted chance."""

    predicted: float
    observed: int
    misplaced: float


class CollectionFindings(BaseModel):
    scorers: dict[str, Measures]
    slices: dict[str, Measures]  # the model's, on parts of the test sessions
    calibration: dict[str, dict[str, Calibration]]  # by step of the funnel, and "new" or "rec" candidates
    small_share: float  # of the sessions, those with at most ten stores, where every scorer's recall is 1


class DomainEvaluation(BaseModel):
    """A scorer that is absent, or a segment without sessions, has no entry."""

    domain: Scope
    decision: Decision
    metric: str = "MRR"  # what the gate, and the estimates and changes below, measure
    ranker: RankerSummary | None = None  # None where no ranker could be trained, so that there is no bundle
    mrr: dict[str, dict[str, Estimate]] = {}  # by scorer and segment
    mrr_by_history_lag: dict[str, dict[str, Estimate]] = {}  # the ranker's, by "live" or "daily" and segment
    against_champion: dict[str, Change] = {}  # by segment
    outside_slate: int = 0  # test purchases left out, since their store was not a candidate
    unseen_store_share: float = 0.0  # of test candidates, those that the classifier never saw
    exposure: dict[str, list[int]] = {}  # by scorer, how often each candidate store made a top ten, most first
    collections: CollectionFindings | None = None


class Evaluation(BaseModel):
    domains: list[DomainEvaluation]

    def write(self, folder: Path) -> None:
        (folder / "evaluation.json").write_text(self.model_dump_json())

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / "evaluation.json").read_bytes())

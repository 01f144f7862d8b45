"""What became of one country's retrain."""

from datetime import date
from typing import Literal, Self

from pydantic import BaseModel

from uvr_core.evaluation.results import Evaluation
from uvr_core.terms import Scope


class DomainOutcome(BaseModel):
    status: Literal["promoted", "blocked", "held"]  # held: it passed the gate, but the alias was not to move
    summary: str
    alert: str | None = None


class Outcome(BaseModel):
    country: str
    as_of: date | None = None
    evaluation: Evaluation | None = None
    domains: dict[Scope, DomainOutcome] = {}
    report_uri: str | None = None
    failures: dict[str, str] = {}  # the cause, by stage

    @classmethod
    def of(cls, country: str, judged: str | None, failures: dict[str, str]) -> Self:
        """`judged` is the outcome as JSON, if the run got that far."""
        outcome = cls.model_validate_json(judged) if judged else cls(country=country)
        return outcome.model_copy(update={"failures": failures})

    @property
    def status(self) -> str:
        """The one that most needs attention."""
        statuses = {domain.status for domain in self.domains.values()}
        return "failed" if self.failures else min(statuses, key=("blocked", "held", "promoted").index)

    @property
    def alerts(self) -> list[str]:
        return [domain.alert for domain in self.domains.values() if domain.alert]

    @property
    def causes(self) -> list[str]:
        """Why not everything was promoted."""
        failures = [f"{stage}: {cause}" for stage, cause in self.failures.items()]
        return failures + [f"{name} {own.summary}" for name, own in self.domains.items() if own.status != "promoted"]

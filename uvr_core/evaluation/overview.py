"""A fleet run as a self-contained HTML page: what needs attention, then each country's uplifts."""

from collections import Counter
from dataclasses import dataclass

from uvr_core.evaluation.pages import render
from uvr_core.evaluation.results import DomainEvaluation, Evaluation
from uvr_core.terms import DOMAINS

URGENT = ("failed", "blocked")


@dataclass(frozen=True)
class CountryRow:
    country: str
    status: str  # "promoted", "blocked", "failed" or another word
    cause: str
    evaluation: Evaluation | None

    def domain(self, name: str) -> DomainEvaluation | None:
        domains = self.evaluation.domains if self.evaluation else []
        return next((domain for domain in domains if domain.domain == name), None)


def fleet_overview(rows: list[CountryRow]) -> str:
    by_country = sorted(rows, key=lambda row: row.country)
    return render(
        "overview.html",
        rows=by_country,
        counts=Counter(row.status for row in rows).most_common(),
        urgent=[row for status in URGENT for row in by_country if row.status == status],
        others=[row for row in by_country if row.status not in URGENT and row.cause],
        domains=[name for name in DOMAINS if any(row.domain(name) for row in rows)],
    )

"""One run as a self-contained HTML page: the decision first, then the evidence for it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Self

import numpy as np

from uvr_core.evaluation.charts import Axis, concentration_chart, line_chart
from uvr_core.evaluation.pages import render
from uvr_core.evaluation.results import SCORERS, SEGMENTS, DomainEvaluation, Evaluation
from uvr_core.stages.extract import Extract
from uvr_core.terms import PURCHASE_TYPES


@dataclass(frozen=True)
class Spread:
    """How evenly a scorer shares its top tens among stores."""

    reached: float  # the share of stores that made any top ten
    gini: float  # 0 when all stores appear equally often, near 1 when one takes everything

    @classmethod
    def of(cls, counts: Sequence[int]) -> Self:
        ascending = np.sort(counts)
        balance = 2 * np.arange(len(counts)) + 1 - len(counts)
        return cls(float(np.mean(ascending > 0)), float(balance @ ascending / (len(counts) * ascending.sum())))


def run_report(
    extract: Extract,
    classifier: Path,
    evaluation: Evaluation,
    outcomes: dict[str, str],
    stage_seconds: dict[str, float],
) -> str:
    """`outcomes` says what became of each domain's model, such as "promoted as version 3"."""
    curves = json.loads((classifier / "curves.json").read_bytes())
    windows = extract.windows
    spans = {
        "train": (windows.train_start, windows.validation_start),
        "validation": (windows.validation_start, windows.test_start),
        "test": (windows.test_start, windows.end),
    }
    return render(
        "report.html",
        manifest=extract.logs.manifest,
        config=extract.config,
        windows={name: (start, end - timedelta(1)) for name, (start, end) in spans.items()},
        domains=[(domain, _figures(domain)) for domain in evaluation.domains],
        outcomes=outcomes,
        loss_chart=line_chart({"loss": [epoch.get("loss") for epoch in curves]}),
        mrr_chart=line_chart({kind: [epoch.get(f"mrr_{kind}") for epoch in curves] for kind in PURCHASE_TYPES}),
        stage_seconds=stage_seconds,
    )


def _figures(domain: DomainEvaluation) -> dict[str, object]:
    estimates = [estimate for by_segment in domain.mrr.values() for estimate in by_segment.values()]
    sessions = {segment: e.sessions for by_segment in domain.mrr.values() for segment, e in by_segment.items()}
    exposure = {scorer: domain.exposure[scorer] for scorer in SCORERS if any(domain.exposure.get(scorer, ()))}
    ranker = domain.ranker
    return {
        "scorers": [scorer for scorer in SCORERS if scorer in domain.mrr],
        "segments": SEGMENTS,
        "sessions": sessions,
        "mrr_axis": Axis.around([0, *(min(estimate.high, 1) for estimate in estimates)]),
        "importance": sorted(ranker.importance.items(), key=lambda item: -item[1]) if ranker else [],
        "validation_chart": line_chart({"ranker": ranker.validation_curve}) if ranker else None,
        "exposure_chart": concentration_chart(exposure),
        "spreads": {scorer: Spread.of(counts) for scorer, counts in exposure.items()},
    }

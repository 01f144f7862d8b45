"""A run's records with figures chosen by hand."""

import json
from datetime import date

from uvr_core.config import resolve_config
from uvr_core.data.logs import Manifest, Notice
from uvr_core.data.windows import Windows
from uvr_core.evaluation.report import run_report
from uvr_core.evaluation.results import Change, Decision, DomainEvaluation, Estimate, Evaluation, RankerSummary
from uvr_core.stages.extract import Extract

CURVES = [
    {"epoch": 1, "loss": 4.0, "mrr_cs": None, "mrr_new": 0.1, "mrr_rec": 0.4},
    {"epoch": 2, "loss": 3.0, "mrr_cs": None, "mrr_new": 0.2, "mrr_rec": 0.5},
]


def estimates(new, rec):
    segments = {"new": new, "rec": rec, "all": (new + rec) / 2}
    return {name: Estimate(mrr=mrr, low=mrr - 0.01, high=mrr + 0.01, sessions=1200) for name, mrr in segments.items()}


def domain(name="restaurant", blocks=(), warnings=(), production=True, feature="distance"):
    mrr = {"benchmark": estimates(0.1, 0.4), "classifier": estimates(0.18, 0.55), "ranker": estimates(0.25, 0.45)}
    return DomainEvaluation(
        domain=name,
        decision=Decision(blocks=list(blocks), warnings=list(warnings)),
        ranker=RankerSummary(
            trees=3,
            train_sessions=5000,
            train_rows=60000,
            validation_sessions=400,
            outside_slate=0,
            validation_metric="MRR",
            validation_curve=[0.2, 0.3, 0.31],
            importance={"logit": 70.0, feature: 30.0},
        ),
        mrr=mrr | ({"production": estimates(0.2, 0.5)} if production else {}),
        mrr_by_history_lag={"live": estimates(0.25, 0.45), "daily": estimates(0.24, 0.42)},
        against_champion={"new": Change(relative=-0.012, low=-0.03, high=0.006, sessions=1200)},
        unseen_store_share=0.034,
        exposure={"ranker": [3, 1, 0, 0], "benchmark": [1, 1, 1, 1]},
    )


def report(folder, domains, text="rows were repeated", curves=CURVES):
    """`text` stands wherever the report quotes something from outside the evaluation."""
    manifest = Manifest(
        country="FIN",
        timezone="Europe/Helsinki",
        as_of=date(2026, 3, 1),
        digest="0123456789abcdef" * 4,
        has_slates=True,
        has_dated_stores=False,
        store_columns=[],
        slate_columns=[],
        rows={"orders": 12345},
        notices=[Notice(table="orders", message=text, count=7)],
        set_aside=[text],
        ignored_columns={"stores": [text]},
    )
    windows = Windows(
        train_start=date(2026, 1, 30),
        validation_start=date(2026, 2, 27),
        test_start=date(2026, 2, 28),
        end=manifest.as_of,
        domains=[each.domain for each in domains],
    )
    for name, record in {"manifest": manifest, "windows": windows, "config": resolve_config({}, "FIN")}.items():
        (folder / f"{name}.json").write_text(record.model_dump_json())
    (folder / "curves.json").write_text(json.dumps(curves))
    outcomes = {"restaurant": "promoted as version 3"}
    return run_report(Extract(folder), folder, Evaluation(domains=domains), outcomes, {"extract": 2.5, "train": 600})

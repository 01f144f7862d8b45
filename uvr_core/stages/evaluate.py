"""Stage 5: judges each domain's bundle on the test window."""

from pathlib import Path
from typing import get_args

import polars as pl

from uvr_core.data.histories import Histories, HistoryLag
from uvr_core.data.sessions import between, purchase_sessions
from uvr_core.evaluation.judge import Judge
from uvr_core.evaluation.results import Decision, DomainEvaluation, Evaluation
from uvr_core.features.replay import Replay
from uvr_core.registry.bundle import Bundle
from uvr_core.scorer import Scorer
from uvr_core.stages.collections import judge_collections
from uvr_core.stages.extract import Extract
from uvr_core.stages.rankers import bundle_folder, read_summary
from uvr_core.terms import COLLECTIONS, DOMAINS, Domain, Scope


def evaluate(extract: Extract, rankers: Path, champions: dict[Scope, Bundle]) -> Evaluation:
    logs, config, windows = extract.logs, extract.config, extract.windows
    summaries = {domain: summary for domain in windows.domains if (summary := read_summary(rankers, domain))}
    histories = {lag: Histories(logs, lag) for lag in get_args(HistoryLag)}
    judges = {
        domain: Judge(
            Scorer(Bundle.open(bundle_folder(rankers, domain))),
            Scorer(champions[domain]) if domain in champions else None,
            histories,
        )
        for domain in summaries
    }
    sessions = between(purchase_sessions(logs), windows.test_start, windows.end)
    sessions = sessions.filter(pl.col("domain").is_in([DOMAINS.index(domain) for domain in judges]))
    replay = Replay(logs, config.history_lag, config.delivery_radius_km)
    for logged in replay.batches(sessions, f"{logs.manifest.country}: evaluating"):
        judges[DOMAINS[logged.batch.domain[0]]].add(logged)

    results = [
        judges[domain].verdict(config.gate, summaries[domain])
        if domain in judges
        else DomainEvaluation(domain=domain, decision=Decision(blocks=[_why_untrained(extract, domain)], warnings=[]))
        for domain in windows.domains
    ]
    if config.collections.enabled:
        results.append(judge_collections(extract, rankers, champions.get(COLLECTIONS), replay, histories))
    return Evaluation(domains=results)


def _why_untrained(extract: Extract, domain: Domain) -> str:
    windows = extract.windows
    sessions = between(purchase_sessions(extract.logs), windows.train_start, windows.validation_start)
    if count := (sessions["domain"] == DOMAINS.index(domain)).sum():
        return (
            f"none of the {count:,} purchases of the training window was a candidate beside another store: "
            "check delivery_radius_km, opening_hours, opened_at and closed_at"
        )
    return f"it has no purchase in the training window, which ends before {windows.validation_start}"

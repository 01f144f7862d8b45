"""The quality benchmark's tables, from whichever cells have a current result."""

import statistics
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import polars as pl

from benchmarks.cells import Cell, Results, Row
from benchmarks.markdown import table
from benchmarks.quality.data_sets import PERIODS
from benchmarks.quality.suite import Quality
from uvr_core.evaluation.metrics import changes, estimates
from uvr_core.evaluation.results import Estimate
from uvr_core.terms import DOMAINS, REC

_SEGMENTS = ("all", "cs", "new", "untried", "rec")
_SESSION = ["user", "type", "domain", "new_store"]


@dataclass(frozen=True)
class Standing:
    """A row's runs. Each session's reciprocal rank is its mean over the seeds."""

    ranks: pl.DataFrame
    overall: list[float]  # MRR by seed
    cpu_seconds: float | None
    stage_seconds: dict[str, float]  # of the first seed

    @classmethod
    def of(cls, cells: list[Cell], results: Results) -> Self | None:
        done = {results.folder(cell): record["rows"][0] for cell in cells if (record := results.record(cell))}
        if not done:
            return None
        first, *others = (pl.read_parquet(folder / "ranks.parquet") for folder in done)
        mean = sum((ranks.drop(_SESSION) for ranks in others), first.drop(_SESSION)) / len(done)
        seconds = [row["cpu_seconds"] for row in done.values() if row["cpu_seconds"]]
        overall = [row["mrr"]["all"]["mrr"] for row in done.values()]
        stages = next(iter(done.values()))["stage_seconds"]
        return cls(first.select(_SESSION).hstack(mean), overall, statistics.mean(seconds) if seconds else None, stages)


def quality_sections(quality: Quality, results: Results) -> list[str]:
    sections = []
    for data_set in quality.data_sets:
        name = data_set.name + (" (simulated)" if data_set.simulated else "")
        for period, back in PERIODS.items():
            runs = {row: cells for (*where, row), cells in quality.runs.items() if where == [period, data_set.name]}
            standings = {row: found for row, cells in runs.items() if (found := Standing.of(cells, results))}
            start, end = data_set.window(back)
            title = f"{name}, {start} to {end - timedelta(1)}" + (", the tuning window" if back else "")
            sections += _sections(title, standings) if standings else []
        sections.append(_searches(name, data_set.name, quality, results))
    return sections


def _sections(title: str, standings: dict[str, Standing]) -> list[str]:
    costs = [table(f"Time to SASRec's MRR on {title}", race(standings)), _stages(title, standings)]
    standings = {row: standing for row, standing in standings.items() if not row.startswith("classifier-")}
    histories = {row: standings.pop(row) for row in list(standings) if row.startswith("history-")}
    present = sorted({domain for standing in standings.values() for domain in standing.ranks["domain"].unique()})
    scopes = {title: present} | {f"{title}: {DOMAINS[domain]}": [domain] for domain in present if len(present) > 1}
    sections = []
    for scope, domains in scopes.items():
        # A recipe for one domain stands only in that domain's table.
        within = {row: standing.ranks.filter(pl.col("domain").is_in(domains)) for row, standing in standings.items()}
        within = {row: ranks for row, ranks in within.items() if ranks["domain"].n_unique() == len(domains)}
        rows = [{"ranker": row} | _mrr(ranks, "ranker") | _runs(standings[row]) for row, ranks in within.items()]
        rows += [
            {"ranker": f"{row}, classifier alone"} | _mrr(within[row], "classifier")
            for row in ("paper", "default", "siloed")
            if row in within
        ]
        for ranks in list(within.values())[:1]:
            rows.append({"ranker": "sessions"} | {k: f"{e.sessions:,}" for k, e in _estimates(ranks, "ranker").items()})
        sections += [table(f"MRR on {scope}", rows), table(f"The default's lead on {scope}", _leads(within))]
    by_history = [
        {"scorer": scorer, "history": row.removeprefix("history-")} | _mrr(standing.ranks, scorer)
        for scorer in ("classifier", "ranker")
        for row, standing in histories.items()
    ]
    return [*sections, table(f"MRR by the classifier's history length on {title}", by_history), *costs]


def race(standings: dict[str, Standing]) -> list[Row]:
    """The classifier alone after more and more epochs, until its overall MRR is that of the tuned SASRec."""
    if not (peer := standings.get("rectools-sasrec")):
        return []
    rows: list[Row] = []
    for row in ("rectools-sasrec", *(row for row in standings if row.startswith("classifier-"))):
        mrr, seconds = statistics.mean(standings[row].overall), standings[row].cpu_seconds or 0
        share = f"{seconds / (peer.cpu_seconds or 1):.1%}"
        rows.append({"ranker": row, "all": f"{mrr:.3f}", "CPU s": f"{seconds:.1f}", "of SASRec's time": share})
        if standings[row] is not peer and mrr >= statistics.mean(peer.overall):
            break
    return rows


def _stages(title: str, standings: dict[str, Standing]) -> str:
    rows: list[Row] = [
        {"recipe": row} | {stage: f"{seconds:,.1f}" for stage, seconds in standing.stage_seconds.items()}
        for row, standing in standings.items()
        if row == "default" or row.startswith("paper")
    ]
    return table(f"CPU seconds by stage on {title}", rows)


def _estimates(ranks: pl.DataFrame, scorer: str) -> dict[str, Estimate]:
    # A reorder is easy to rank however new its store is.
    found, at_new_stores = estimates(ranks, scorer), estimates(ranks.filter("new_store", pl.col("type") != REC), scorer)
    by_segment = {segment: found[segment] for segment in _SEGMENTS if segment in found}
    return by_segment | ({"new stores": at_new_stores["all"]} if at_new_stores else {})


def _mrr(ranks: pl.DataFrame, scorer: str) -> Row:
    found = _estimates(ranks, scorer).items()
    return {k: f"{e.mrr:.3f} ±{max(e.high - e.mrr, e.mrr - e.low):.3f}".replace("0.", ".") for k, e in found}


def _runs(standing: Standing) -> Row:
    if standing.cpu_seconds is None:
        return {}
    seeds = f"{len(standing.overall)}"
    if len(standing.overall) > 1:
        seeds += f", sd {statistics.stdev(standing.overall):.3f}".replace("0.", ".")
    return {"seeds": seeds, "training, CPU s": f"{standing.cpu_seconds:,.0f}"}


def _leads(within: dict[str, pl.DataFrame]) -> list[Row]:
    """The default's MRR relative to each other row's, on the same sessions."""
    if "default" not in within:
        return []
    rows: list[Row] = []
    for row, ranks in within.items():
        if row != "default":
            paired = within["default"].with_columns(other=ranks["ranker"], other_untried=ranks["ranker_untried"])
            found = changes(paired, "ranker", "other")
            texts = {k: f"{c.relative:+.1%} ({c.low:+.1%} to {c.high:+.1%})" for k, c in found.items()}
            rows.append({"over": row} | {segment: texts[segment] for segment in _SEGMENTS if segment in texts})
    if {"production", "oracle"} <= within.keys():
        low, own, high = (estimates(within[row], "ranker") for row in ("production", "default", "oracle"))
        closed = {
            k: f"{(own[k].mrr - low[k].mrr) / (high[k].mrr - low[k].mrr):.0%}" for k in own if high[k].mrr > low[k].mrr
        }
        rows.append({"over": "share closed of the gap from production to the oracle"} | closed)
    return rows


def _searches(title: str, data_set: str, quality: Quality, results: Results) -> str:
    rows = []
    for (name, peer), cells in quality.searches.items():
        for record in filter(None, map(results.record, cells if name == data_set else [])):
            settings = ", ".join(f"{k} {v}" for k, v in record["rows"][0]["settings"].items() if k != "stops")
            trials = (f"{row['settings']['stops'][0]}: {row['mrr']['all']['mrr']:.3f}" for row in record["rows"])
            rows.append({"peer": peer, "settings": settings, "overall MRR by epochs or trees": ", ".join(trials)})
    return table(f"RecTools' trials on the tuning window of {title}", rows)

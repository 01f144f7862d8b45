"""The MLflow run of one country, day and key."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from datetime import date
from itertools import takewhile
from typing import Any, Self

from mlflow.entities import Metric, Param, RunTag

from uvr_core.evaluation.results import DomainEvaluation, Evaluation
from uvr_core.registry.key import RunKey
from uvr_core.registry.lock import country_lock
from uvr_core.registry.tracking import Tracking
from uvr_core.stages.extract import Extract
from uvr_core.terms import Scope

EXPERIMENT = "uvr"
DRY_RUN = "dry run"


@dataclass(frozen=True)
class Run:
    tracking: Tracking
    id: str
    key: str
    as_of: date
    artifact_uri: str
    is_repeat: bool  # whether it had finished before

    @classmethod
    def open(cls, tracking: Tracking, extract: Extract) -> Self:
        """The run with this extract's key, which is started if there is none."""
        manifest, key, experiment = extract.logs.manifest, RunKey.of(extract), tracking.experiment(EXPERIMENT)
        tags = {"country": manifest.country, "as_of": manifest.as_of, "key": key}
        tags["full_training"] = extract.schedule.full_training
        tags |= {f"{part}_digest": digest for part, digest in asdict(key).items()}
        with country_lock(tracking, manifest.country) as require_held, tracking.reach() as client:
            found = client.search_runs([experiment], f"tags.key = '{key}'", max_results=1)
            require_held()
            name = f"{manifest.country} {manifest.as_of}"
            run = found[0] if found else client.create_run(experiment, run_name=name, tags=_texts(tags))
        info = run.info
        return cls(tracking, info.run_id, str(key), manifest.as_of, info.artifact_uri, info.status == "FINISHED")

    def log_training(self, extract: Extract, curves: list[dict[str, Any]]) -> None:
        config, now = extract.config.model_dump(mode="json"), _now()
        # The data section has keys that MLflow would refuse, and operations may change, unlike a run's parameters.
        settings = {name: value for name, value in config.items() if name not in ("data", "operations")}
        params = _texts(dict(_flattened(settings | {"split": extract.windows.model_dump(mode="json")})))
        metrics = [
            Metric(f"classifier/{name}", value, now, epoch["epoch"])
            for epoch in curves
            for name, value in epoch.items()
            if name != "epoch" and value is not None
        ]
        with country_lock(self.tracking, extract.logs.manifest.country), self.tracking.reach() as client:
            if "recipe" not in client.get_run(self.id).data.tags:  # a twin or an earlier attempt may have done it
                client.log_dict(self.id, config, "config.yaml")
                client.log_batch(self.id, metrics, [Param(name, value) for name, value in params.items()])
                client.set_tag(self.id, "recipe", extract.config.recipe)

    def finish(self, evaluation: Evaluation, tags: dict[str, str], seconds: dict[str, float], report: str) -> None:
        """Every figure's step is the day, counted from 1970, so that charts of many runs line up by date."""
        values = dict(figure for domain in evaluation.domains for figure in _figures(domain))
        values |= {f"seconds/{stage}": spent for stage, spent in seconds.items()}
        day, now = (self.as_of - date(1970, 1, 1)).days, _now()
        metrics = [Metric(name, value, now, day) for name, value in (values | {"day": day}).items()]
        with self.tracking.reach() as client:
            client.log_batch(self.id, metrics, tags=[RunTag(name, value) for name, value in tags.items()])
            client.log_text(self.id, evaluation.model_dump_json(indent=1), "evaluation.json")
            client.log_text(self.id, report, "report.html")
            client.set_terminated(self.id)

    def fail(self) -> None:
        with self.tracking.reach() as client:
            if client.get_run(self.id).info.status != "FINISHED":
                client.set_terminated(self.id, "FAILED")


def blocks_in_a_row(tracking: Tracking, country: str, domain: Scope) -> int:
    """How many of the latest days ended in a block. A day counts once, by its last run, and dry runs not at all."""
    query = f"tags.country = '{country}' AND tags.`outcome.{domain}` != '{DRY_RUN}'"
    with tracking.reach() as client:
        runs = client.search_runs(
            [tracking.experiment(EXPERIMENT)], query, max_results=60, order_by=["tags.as_of DESC", "end_time DESC"]
        )
    days: dict[str, str] = {}
    for run in runs:
        days.setdefault(run.data.tags["as_of"], run.data.tags[f"outcome.{domain}"])
    return len(list(takewhile("blocked".__eq__, days.values())))


def _figures(result: DomainEvaluation) -> Iterator[tuple[str, float]]:
    metric = result.metric.lower().replace("@", "_at_")
    yield f"gate/{result.domain}/passed", float(result.decision.passed)
    for scorer, segments in result.mrr.items():
        for segment, estimate in segments.items():
            yield f"{metric}/{result.domain}/{scorer}/{segment}", estimate.mrr
    if result.collections:
        for segment, estimate in result.collections.scorers["ranker"].mrr.items():
            yield f"mrr/{result.domain}/ranker/{segment}", estimate.mrr
    for segment, estimate in result.mrr.get("ranker", {}).items():
        yield f"sessions/{result.domain}/{segment}", estimate.sessions
    for segment, change in result.against_champion.items():
        yield f"against_champion/{result.domain}/{segment}", change.relative


def _flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        yield from _flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def _texts(values: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items()}


def _now() -> int:
    return int(time.time() * 1000)

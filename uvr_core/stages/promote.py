"""Stage 6: registers the bundles, judges them against the champions, promotes those that pass and records it all."""

import json
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from uvr_core.errors import BundleError
from uvr_core.evaluation.report import run_report
from uvr_core.evaluation.results import DomainEvaluation, Evaluation
from uvr_core.registry.bundle import Bundle
from uvr_core.registry.champion import Champion, ChampionChanged, Standing
from uvr_core.registry.models import NOT_JUDGED, Registry, Version
from uvr_core.registry.runs import DRY_RUN, Run, blocks_in_a_row
from uvr_core.registry.tracking import RegistryError
from uvr_core.registry.versions import prune, register
from uvr_core.stages.evaluate import evaluate
from uvr_core.stages.extract import Extract
from uvr_core.stages.lineage import read_lineage
from uvr_core.stages.outcome import DomainOutcome, Outcome
from uvr_core.stages.rankers import bundle_folder
from uvr_core.terms import SCOPES, Scope

VERDICTS = 3  # how often a run judges again because other runs keep changing the champion


def judge_and_promote(
    extract: Extract, classifier: Path, rankers: Path, started_at: float, seconds: dict[str, float], *, dry_run: bool
) -> tuple[Outcome, str]:
    """The outcome and the HTML report. It is safe to repeat, to race with itself and to kill.

    `started_at` is when the run began to read its data, which orders two runs of the same day.
    """
    began, registry, country = time.monotonic(), Registry(), extract.logs.manifest.country
    run = Run.open(registry.tracking, extract)
    try:
        run.log_training(extract, json.loads((classifier / "curves.json").read_bytes()))
        with tempfile.TemporaryDirectory(prefix="uvr-judge-") as scratch:
            contest = _Contest(registry, run, extract, rankers, Path(scratch), started_at, dry_run)
            evaluation, domains = contest.decide()
        seconds = seconds | {"judge": time.monotonic() - began}
        report = run_report(extract, classifier, evaluation, {d: own.summary for d, own in domains.items()}, seconds)
        if contest.is_news:
            lineage = read_lineage(classifier)
            reuse = {"checkpoints_reused": f"{lineage.reused} of {len(lineage.keys)}"}
            run.finish(evaluation, _tags(evaluation, domains, dry_run) | reuse, seconds, report)
    except Exception:
        with suppress(RegistryError):
            run.fail()
        raise

    settings = extract.config.operations
    for domain, own in domains.items() if not dry_run else ():
        prune(registry, country, domain, settings)
        blocks = blocks_in_a_row(registry.tracking, country, domain) if own.status == "blocked" else 0
        if blocks >= settings.alert_after_blocks:
            own.alert = f"{domain} has been blocked {blocks} days in a row"
    outcome = Outcome(
        country=country,
        as_of=run.as_of,
        evaluation=evaluation,
        domains=domains,
        report_uri=f"{run.artifact_uri}/report.html",
    )
    return outcome, report


@dataclass
class _Contest:
    registry: Registry
    run: Run
    extract: Extract
    rankers: Path
    scratch: Path
    started_at: float
    dry_run: bool

    def __post_init__(self) -> None:
        self._country = self.extract.logs.manifest.country
        self._versions: dict[Scope, Version] = {}
        # A finished run's record stands, unless this repeat could still change a champion.
        self.is_news = not self.run.is_repeat

    def decide(self) -> tuple[Evaluation, dict[Scope, DomainOutcome]]:
        registered = self._register()
        settled: dict[Scope, tuple[DomainEvaluation, DomainOutcome]] = {}
        for _ in range(VERDICTS):
            standings = {d: self._champion(d).standing() for d in self._versions if d not in settled}
            rivals = {d: rival for d, standing in standings.items() if (rival := self._rival(d, standing))}
            results = evaluate(self.extract, registered, rivals).domains
            for result in (result for result in results if result.domain not in settled):
                with suppress(ChampionChanged):
                    settled[result.domain] = result, self._settle(result, standings.get(result.domain))
            if len(settled) == len(results):
                pairs = [settled[result.domain] for result in results]
                return Evaluation(domains=[result for result, _ in pairs]), {r.domain: own for r, own in pairs}
        raise RegistryError(f"{self._country}'s champion changed during each of {VERDICTS} evaluations. Try again.")

    def _register(self) -> Path:
        """The rankers' folder with each bundle as MLflow holds it, so that what is judged is what would be served.

        The two differ where an earlier run with this key trained on a GPU, or with other threads.
        """
        copy = shutil.copytree(self.rankers, self.scratch / "rankers")
        for domain in SCOPES:
            if (folder := bundle_folder(copy, domain)).exists():
                shutil.rmtree(folder)
                self._versions[domain] = self._whole_version(Bundle.open(bundle_folder(self.rankers, domain)), folder)
        return copy

    def _whole_version(self, bundle: Bundle, into: Path) -> Version:
        """The run's version, with its files put in `into`. One that was damaged in MLflow gives way to a new one."""
        domain, version = bundle.manifest.domain, register(self.registry, self.run, bundle)
        try:
            self.registry.download(self._country, domain, version.number, into)
        except BundleError:
            if version.rolled_back:  # its twin would go live
                raise
            self._champion(domain).tag(version.number, key="damaged")
            version, self.is_news = register(self.registry, self.run, bundle), True
            self.registry.download(self._country, domain, version.number, into)
        return version

    def _rival(self, domain: Scope, standing: Standing) -> Bundle | None:
        """The champion. A version that is the champion already meets the one that it replaced, as it first did."""
        number = standing.champion
        if number == self._versions[domain].number:
            number = standing.versions[number].replaced
        if number is None or number not in standing.versions:
            return None
        return self.registry.download(self._country, domain, number, Path(tempfile.mkdtemp(dir=self.scratch)))

    def _settle(self, result: DomainEvaluation, standing: Standing | None) -> DomainOutcome:
        reasons = "; ".join(result.decision.blocks)
        if not standing:
            self.is_news |= not self.dry_run
            return DomainOutcome(status="blocked", summary=f"blocked: {reasons}")
        version, champion = self._versions[result.domain], self._champion(result.domain)
        is_live = standing.champion == version.number
        is_open = not (self.dry_run or standing.supersedes(version, self.started_at))
        self.is_news |= is_open and not is_live
        if version.gate == NOT_JUDGED or (is_open and not is_live):
            champion.tag(version.number, gate="passed" if result.decision.passed else "blocked")
        if not result.decision.passed:
            return DomainOutcome(status="blocked", summary=f"blocked as version {version.number}: {reasons}")
        obstacle = "this is a dry run" if self.dry_run else champion.offer(version, standing.champion, self.started_at)
        if obstacle:
            return DomainOutcome(status="held", summary=f"passed as version {version.number}, but {obstacle}")
        already = "already " if is_live and self.run.is_repeat else ""
        return DomainOutcome(status="promoted", summary=f"{already}promoted as version {version.number}")

    def _champion(self, domain: Scope) -> Champion:
        return Champion(self.registry, self._country, domain)


def _tags(evaluation: Evaluation, domains: dict[Scope, DomainOutcome], dry_run: bool) -> dict[str, str]:
    tags = {}
    for result in evaluation.domains:
        own = domains[result.domain]
        tags[f"gate.{result.domain}"] = "passed" if result.decision.passed else "blocked"
        tags[f"outcome.{result.domain}"] = DRY_RUN if dry_run else own.status
        tags[f"reason.{result.domain}"] = "; ".join([own.summary, *result.decision.warnings])
    return tags

"""Stage 4: fits a ranker for each domain, and bundles it with the last classifier checkpoint."""

from datetime import timedelta
from pathlib import Path

import polars as pl

from uvr_core.classifier.checkpoint import checkpoint_folder
from uvr_core.evaluation.results import RankerSummary
from uvr_core.progress import progress_bar
from uvr_core.ranker.fitting import feature_importance, fit_ranker, validation_curve
from uvr_core.ranker.model import Ranker
from uvr_core.registry.bundle import Bundle, BundleManifest
from uvr_core.stages.extract import Extract
from uvr_core.stages.slates import read_counts, read_rows
from uvr_core.terms import Domain, Scope

# Below this share of the training rows, the validation window has too little to teach to be worth a second fit.
REFIT_SHARE = 0.05


def train_rankers(extract: Extract, classifier: Path, slates: Path, out: Path) -> None:
    """A domain with nothing to learn from gets no bundle, and the gate reports it."""
    checkpoint = checkpoint_folder(classifier, len(extract.classifier_cutoffs) - 1)
    for domain in extract.windows.domains:
        train = read_rows(slates, domain, "train")
        if train.is_empty() or train["purchased"].all():
            continue
        ranker, summary = _fit(extract, slates, domain, train)
        (out / domain).mkdir()
        manifest = bundle_manifest(extract, domain, ranker.trees.feature_names_)
        Bundle.write(bundle_folder(out, domain), manifest, checkpoint, ranker.save)
        write_summary(out, domain, summary)


def bundle_folder(rankers: Path, domain: Scope) -> Path:
    return rankers / domain / "bundle"


def write_summary(rankers: Path, domain: Scope, summary: RankerSummary) -> None:
    (rankers / domain / "summary.json").write_text(summary.model_dump_json())


def read_summary(rankers: Path, domain: Scope) -> RankerSummary | None:
    path = rankers / domain / "summary.json"
    return RankerSummary.model_validate_json(path.read_bytes()) if path.exists() else None


def _fit(extract: Extract, slates: Path, domain: Domain, train: pl.DataFrame) -> tuple[Ranker, RankerSummary]:
    settings, seed = extract.config.ranker, extract.config.seed
    validation, latest = read_rows(slates, domain, "validation"), read_rows(slates, domain, "refit")
    with progress_bar(f"{extract.logs.manifest.country}: fitting the {domain} ranker", settings.trees) as advance:
        ranker = fit_ranker(train, validation, settings, seed, advance)
        metric, curve = validation_curve(ranker)
        if settings.refit and len(latest) > REFIT_SHARE * len(train):
            train = pl.concat([train, latest])
            settled = settings.model_copy(update={"trees": ranker.trees.tree_count_})
            ranker = fit_ranker(train, pl.DataFrame(), settled, seed)
    return ranker, RankerSummary(
        trees=ranker.trees.tree_count_,
        train_sessions=train["session"].n_unique(),
        train_rows=len(train),
        validation_sessions=validation["session"].n_unique() if len(validation) else 0,
        outside_slate=read_counts(slates).outside_slate[domain],
        validation_metric=metric,
        validation_curve=curve,
        importance=feature_importance(ranker, train),
    )


def bundle_manifest(extract: Extract, domain: Scope, features: list[str]) -> BundleManifest:
    config = extract.config
    return BundleManifest(
        country=extract.logs.manifest.country,
        domain=domain,
        as_of=extract.logs.manifest.as_of,
        trained_through=extract.windows.test_start - timedelta(1),
        timezone=config.timezone,
        history_lag=config.history_lag,
        features=features,
        trial_weight=config.ranker.trial_weight,
        cold_start_weight=config.ranker.weight_of_cold_start,
        config=config.model_dump(mode="json"),
    )

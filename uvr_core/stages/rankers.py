"""Stage 4: fits a ranker for each domain, and bundles it with the last classifier checkpoint."""

from datetime import timedelta
from pathlib import Path

from uvr_core.evaluation.results import RankerSummary
from uvr_core.progress import progress_bar
from uvr_core.ranker.fitting import fit_ranker
from uvr_core.registry.bundle import Bundle, BundleManifest
from uvr_core.stages.classifier import checkpoint_folder
from uvr_core.stages.extract import Extract
from uvr_core.stages.slates import read_counts, read_rows
from uvr_core.terms import Domain


def train_rankers(extract: Extract, classifier: Path, slates: Path, out: Path) -> None:
    """A domain with nothing to learn from gets no bundle, and the gate reports it."""
    config = extract.config
    checkpoint = checkpoint_folder(classifier, len(extract.classifier_cutoffs) - 1)
    for domain in extract.windows.domains:
        train, validation = read_rows(slates, domain, "train"), read_rows(slates, domain, "validation")
        if train.is_empty() or train["purchased"].all():
            continue
        with progress_bar(f"{extract.logs.manifest.country}: fitting the {domain} ranker", config.ranker.trees) as step:
            fitted = fit_ranker(train, validation, config.ranker, config.seed, step)
        (out / domain).mkdir()
        manifest = _manifest(extract, domain, fitted.model.feature_names_)
        Bundle.write(bundle_folder(out, domain), manifest, checkpoint, fitted.model.save_model)
        summary = RankerSummary(
            trees=fitted.model.tree_count_,
            train_sessions=train["session"].n_unique(),
            train_rows=len(train),
            validation_sessions=validation["session"].n_unique() if len(validation) else 0,
            outside_slate=read_counts(slates).outside_slate[domain],
            validation_metric=fitted.validation_metric,
            validation_curve=fitted.validation_curve,
            importance=fitted.importance,
        )
        (out / domain / "summary.json").write_text(summary.model_dump_json())


def bundle_folder(rankers: Path, domain: Domain) -> Path:
    return rankers / domain / "bundle"


def read_summary(rankers: Path, domain: Domain) -> RankerSummary | None:
    path = rankers / domain / "summary.json"
    return RankerSummary.model_validate_json(path.read_bytes()) if path.exists() else None


def _manifest(extract: Extract, domain: Domain, features: list[str]) -> BundleManifest:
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

"""Stage 2: trains the classifier, leaving a checkpoint for each slice of days."""

from collections.abc import Callable
from pathlib import Path

from uvr_core.classifier.training import train_classifier
from uvr_core.data.histories import Histories
from uvr_core.features.catalogue import catalogue_at
from uvr_core.progress import progress_bar
from uvr_core.stages.extract import Extract


def train(extract: Extract, out: Path, on_state: Callable[[Path], None] | None = None) -> None:
    """Writes `checkpoint-<k>/` and `curves.json`. It resumes from `out/state.npz`, which `on_state` is told of."""
    logs, config = extract.logs, extract.config
    with progress_bar(f"{logs.manifest.country}: training the classifier", 1) as advance:
        train_classifier(
            Histories(logs, config.history_lag).purchase_log(config.domains),
            lambda instant: catalogue_at(logs, instant, config.delivery_radius_km).table,
            [logs.clock.midnight(day) for day in extract.classifier_cutoffs],
            config.classifier,
            config.seed,
            out,
            advance,
            on_state,
        )


def checkpoint_folder(classifier: Path, number: int) -> Path:
    return classifier / f"checkpoint-{number}"

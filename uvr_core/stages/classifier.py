"""Stage 2: trains the classifier, leaving a checkpoint for each slice of days."""

from collections.abc import Callable
from pathlib import Path

from uvr_core.classifier.training import train_classifier
from uvr_core.data.histories import Histories
from uvr_core.features.catalogue import catalogue_at
from uvr_core.progress import progress_bar
from uvr_core.stages.extract import Extract
from uvr_core.stages.lineage import LINEAGE, Lineage, checkpoint_keys, shared_checkpoints


def train(
    extract: Extract, out: Path, on_state: Callable[[Path], None] | None = None, parent: Path | None = None
) -> None:
    """Writes `checkpoint-<k>/`, `curves.json` and, last, the lineage.

    It resumes from `out/state.npz`, which `on_state` is told of. `parent` is an earlier run's `out`, from which it
    takes the checkpoints that both have in common.
    """
    logs, config, keys = extract.logs, extract.config, checkpoint_keys(extract)
    with progress_bar(f"{logs.manifest.country}: training the classifier", 1) as advance:
        reused = train_classifier(
            Histories(logs, config.history_lag).purchase_log(config.domains),
            lambda instant: catalogue_at(logs, instant, config.delivery_radius_km).table,
            [logs.clock.midnight(day) for day in extract.classifier_cutoffs],
            config.classifier,
            config.seed,
            out,
            advance,
            on_state,
            (parent, shared_checkpoints(keys, (parent / LINEAGE).read_bytes())) if parent else None,
        )
    (out / LINEAGE).write_text(Lineage(keys=keys, reused=reused).model_dump_json())

"""A trained classifier on disk: its settings and raw ids as JSON, and its weights as arrays."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch

from uvr_core.classifier.inputs import Vocabularies
from uvr_core.classifier.model import Transformer
from uvr_core.classifier.settings import ClassifierSettings
from uvr_core.errors import BundleError

FORMAT = 1
DESCRIPTION = "classifier.json"
WEIGHTS = "weights.npz"


def checkpoint_folder(classifier: Path, number: int) -> Path:
    return classifier / f"checkpoint-{number}"


def save_checkpoint(model: Transformer, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    vocabularies = {field: vocabulary.ids.tolist() for field, vocabulary in model.vocabularies._asdict().items()}
    description = {"format": FORMAT, "settings": asdict(model.settings), "vocabularies": vocabularies}
    (folder / DESCRIPTION).write_text(json.dumps(description), encoding="utf-8")
    np.savez(folder / WEIGHTS, allow_pickle=False, **weights_of(model))


def load_checkpoint(folder: Path) -> Transformer:
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format"] != FORMAT:
            raise BundleError(f"{folder}: classifier format {description['format']!r} needs a newer release of UVR")
        settings: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in description["settings"].items()
        }
        with torch.random.fork_rng(devices=[]):
            model = Transformer(ClassifierSettings(**settings), Vocabularies.of(**description["vocabularies"]))
        with np.load(folder / WEIGHTS) as weights:
            set_weights(model, dict(weights))
    except (OSError, EOFError, BadZipFile, ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise BundleError(f"{folder}: not a readable classifier checkpoint: {error}") from None
    return model


def weights_of(model: Transformer) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in model.state_dict().items()}


def set_weights(model: Transformer, weights: dict[str, np.ndarray]) -> None:
    model.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})

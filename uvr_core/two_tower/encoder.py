"""The frozen text encoder, behind a cache by content. Only training needs it."""

import hashlib
import logging
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from uvr_core.errors import ConfigError

MAX_CHARACTERS = 2000  # beyond what any encoder of this size reads
# Encoded with every new text. If its vector has moved, the name now means other weights and the cache is void.
_PROBE = "A sentence that tells one encoder from another."


def text_key(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def embed(texts: Sequence[str], encoder: str, cache: Path) -> np.ndarray:
    """A unit vector for each text. `encoder` is a model's name or folder, and is loaded only for texts that are new."""
    wanted = {text_key(text): text for text in (_PROBE, *texts)}
    path = cache / f"{_fingerprint(encoder)}.npz"
    known = _read(path)
    if not wanted.keys() <= known.keys():
        model, probe = _load(encoder), text_key(_PROBE)
        (fresh,) = _encode(model, [_PROBE])
        if probe not in known or known[probe].shape != fresh.shape or known[probe] @ fresh < 0.9999:
            known = {}
        missing = [key for key in wanted if key not in known]
        known |= zip(missing, _encode(model, [wanted[key] for key in missing]), strict=True)
        _write(path, {key: known[key] for key in wanted})
    return np.stack([known[text_key(text)] for text in texts])


def _load(encoder: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise ConfigError("collections need a text encoder: install UVR with its `collections` extra") from None
    try:
        return SentenceTransformer(encoder, device="cpu")
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"collections.encoder: {encoder} is no model name or folder that loads: {cause}") from None


def _encode(model: Any, texts: list[str]) -> np.ndarray:
    return model.encode([text[:MAX_CHARACTERS] for text in texts], normalize_embeddings=True, show_progress_bar=False)


def _fingerprint(encoder: str) -> str:
    files = sorted(file for file in Path(encoder).rglob("*") if file.is_file())
    return text_key(repr([encoder, *((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)]))


def _read(path: Path) -> dict[str, np.ndarray]:
    with suppress(OSError, EOFError, ValueError, KeyError, BadZipFile), np.load(path) as arrays:
        return dict(zip(arrays["keys"].tolist(), arrays["vectors"], strict=True))
    return {}


def _write(path: Path, vectors: dict[str, np.ndarray]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            np.savez(draft, allow_pickle=False, keys=list(vectors), vectors=list(vectors.values()))
            draft.replace(path)
    except OSError as error:
        logging.getLogger(__name__).warning("Text embeddings are not cached in %s: %s", path.parent, error.strerror)

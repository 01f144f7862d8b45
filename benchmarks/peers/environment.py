"""Makes the peers' virtual environment, and runs jobs in it."""

import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cells import ROOT, Skip, digest, source_digest

FOLDER = ROOT / ".tools" / "rectools"
_JOB = Path(__file__).with_name("rectools_job.py")
_REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def run_job(
    model: str, settings: dict[str, Any], seed: int, inputs: dict[str, np.ndarray], cache: Path
) -> tuple[np.ndarray, np.ndarray]:
    """The `scores` and `seconds` of `rectools_job`. They are kept by all they depend on, which no change to UVR is."""
    arguments = [model, json.dumps(settings, sort_keys=True), str(seed)]
    contents = (f"{name} {hashlib.sha256(values.tobytes()).hexdigest()}" for name, values in inputs.items())
    kept = cache / f"{model}-{digest(source_digest([_JOB, _REQUIREMENTS]), *arguments, *contents)}.npz"
    if not kept.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            given, made = Path(scratch, "inputs.npz"), Path(scratch, "scores.npz")
            np.savez(given, allow_pickle=False, **inputs)
            job = subprocess.run([_python(), _JOB, *arguments, given, made], capture_output=True, text=True)
            if job.returncode:
                raise RuntimeError(f"RecTools' {model} failed:\n{job.stderr[-3000:]}")
            made.replace(kept)
    with np.load(kept) as arrays:
        return arrays["scores"], arrays["seconds"]


def _python() -> Path:
    python, installed, wanted = FOLDER / "bin" / "python", FOLDER / "installed.txt", _REQUIREMENTS.read_text()
    if not installed.exists() or installed.read_text() != wanted:
        print(f"Installing RecTools into {FOLDER}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", FOLDER], check=True)
        pip = subprocess.run([python, "-m", "pip", "install", "-r", _REQUIREMENTS], capture_output=True, text=True)
        if pip.returncode:
            raise Skip(f"pip could not install {_REQUIREMENTS.relative_to(ROOT)}: {pip.stderr.strip()[-300:]}")
        installed.write_text(wanted)
    return python

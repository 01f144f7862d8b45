"""A bundle: the folder that is gated, registered and served. It holds no pickle and nothing about any user.

manifest.json   BundleManifest
ranker.cbm      one domain's CatBoost model
classifier/     the transformer with its vocabularies
towers/         in place of both, in the bundle for collections
"""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from uvr_core.errors import BundleError
from uvr_core.terms import COLLECTIONS, Scope

FORMAT_VERSION = 1


class BundleManifest(BaseModel):
    """Scoring reads only the named fields, so a bundle opens whatever becomes of the config's layout."""

    format_version: int = FORMAT_VERSION
    country: str
    domain: Scope
    as_of: date
    trained_through: date  # the last day whose outcomes shaped any part, early stopping included
    timezone: str
    history_lag: Literal["live", "daily"]
    features: list[str]  # in the ranker's column order
    trial_weight: float
    cold_start_weight: float
    config: dict[str, Any]  # as resolved, for the record
    checksums: dict[str, str] = {}


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: BundleManifest

    @property
    def classifier(self) -> Path:
        return self.folder / "classifier"

    @property
    def ranker(self) -> Path:
        return self.folder / "ranker.cbm"

    @property
    def towers(self) -> Path:
        return self.folder / "towers"

    @classmethod
    def write(
        cls, folder: Path, manifest: BundleManifest, classifier: Path, save_ranker: Callable[[str], None]
    ) -> Self:
        bundle = cls(folder, manifest)
        shutil.copytree(classifier, bundle.classifier)
        save_ranker(str(bundle.ranker))
        return cls.seal(folder, manifest)

    @classmethod
    def seal(cls, folder: Path, manifest: BundleManifest) -> Self:
        """Makes a bundle of a folder that holds its models."""
        sealed = manifest.model_dump(mode="json", exclude={"checksums"})
        sealed["checksums"] = _checksums(folder, sealed)
        (folder / "manifest.json").write_text(json.dumps(sealed, indent=2))
        return cls.open(folder)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Raises BundleError unless every file is whole and the format is one that this release reads."""
        try:
            sealed = json.loads((folder / "manifest.json").read_bytes())
            if sealed["format_version"] > FORMAT_VERSION:
                raise BundleError(f"{folder}: format {sealed['format_version']} needs a newer release of UVR")
            manifest = BundleManifest.model_validate(sealed)
            found = _checksums(folder, {key: value for key, value in sealed.items() if key != "checksums"})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BundleError(f"{folder}: not a readable model bundle: {error}") from None
        damaged = sorted({name for name, _ in found.items() ^ manifest.checksums.items()})
        if damaged:
            raise BundleError(f"{folder}: the bundle is damaged: {', '.join(damaged)} does not match its checksum")
        return cls(folder, manifest)


def _checksums(folder: Path, described: dict[str, Any]) -> dict[str, str]:
    if described["domain"] == COLLECTIONS:
        files = sorted((folder / "towers").iterdir())
    else:
        files = [folder / "ranker.cbm", *sorted((folder / "classifier").iterdir())]
    contents = {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
    contents["manifest.json"] = json.dumps(described, sort_keys=True).encode()
    return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}

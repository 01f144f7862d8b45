"""Reads the registered models: which version is live, and its bundle."""

import re
import shutil
import tempfile
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal, Self

from mlflow.entities.model_registry import ModelVersion

from uvr_core.config import check_country_code
from uvr_core.errors import BundleError, UvrError
from uvr_core.registry.bundle import Bundle
from uvr_core.registry.tracking import MISSING, Tracking, all_pages, unless
from uvr_core.terms import DOMAINS, SCOPES, Scope

CHAMPION = "champion"
PIN = "pinned"  # a registered model's tag, which says who pinned it and why
NOT_JUDGED = "not judged"
BUNDLE_PATH = "artifacts/bundle"  # within an MLflow model


def model_name(country: str, domain: Scope) -> str:
    check_country_code(country)
    return f"uvr-{country}-{domain}"


@dataclass(frozen=True)
class Version:
    """A registered version, with what its tags say."""

    number: int
    source: str
    run_id: str
    as_of: date
    key: str  # of the run that made it
    gate: str  # passed, blocked or NOT_JUDGED
    replaced: int | None  # the champion before it, to which a rollback returns
    chosen_at: float  # when the run or the command that made it champion began, in Unix seconds
    rolled_back: bool

    @classmethod
    def of(cls, version: ModelVersion) -> Self:
        tags = version.tags
        return cls(
            number=int(version.version),
            source=version.source or "",
            run_id=version.run_id or "",
            as_of=date.fromisoformat(tags.get("as_of", str(date.min))),
            key=tags.get("key", ""),
            gate=tags.get("gate", NOT_JUDGED),
            replaced=int(tags["replaced"]) if tags.get("replaced", "").isdigit() else None,
            chosen_at=float(tags.get("chosen_at", 0)),
            rolled_back=tags.get("rolled_back") == "true",
        )


class Registry:
    """None and empty lists always mean that MLflow said so. An outage raises a RegistryError."""

    def __init__(self) -> None:
        self.tracking = Tracking()

    def countries(self) -> list[str]:
        """Those with a registered model."""
        return sorted({country for country, _ in self.champions()})

    def champions(self) -> dict[tuple[str, Scope], int | None]:
        """By country and domain, for every registered model. It is one query, which a service makes often."""
        if self.tracking.is_unborn:
            return {}
        with self.tracking.reach() as client:
            models = list(all_pages(lambda page: client.search_registered_models("name LIKE 'uvr-%'", page_token=page)))
        return {
            (match[1], domain): int(model.aliases[CHAMPION]) if CHAMPION in model.aliases else None
            for model in models
            for domain in SCOPES
            if (match := re.fullmatch(rf"uvr-([A-Z][A-Z0-9_]+)-{domain}", model.name))
        }

    def version(self, country: str, domain: Scope, which: Literal["champion", "latest"]) -> int | None:
        if which == "latest":
            return max(self.versions(country, domain), default=None)
        return self.champion_and_pin(country, domain)[0]

    def champion_and_pin(self, country: str, domain: Scope) -> tuple[int | None, str | None]:
        name = model_name(country, domain)
        if self.tracking.is_unborn:
            return None, None
        with self.tracking.reach() as client:
            model = unless(MISSING, lambda: client.get_registered_model(name))
        if not model:
            return None, None
        return int(model.aliases[CHAMPION]) if CHAMPION in model.aliases else None, model.tags.get(PIN)

    def versions(self, country: str, domain: Scope) -> dict[int, Version]:
        """By number, oldest first."""
        query = f"name = '{model_name(country, domain)}'"
        if self.tracking.is_unborn:
            return {}
        with self.tracking.reach() as client:
            found = all_pages(lambda page: client.search_model_versions(query, page_token=page))
            return dict(sorted((int(version.version), Version.of(version)) for version in found))

    def rolled_back_days(self, country: str) -> list[date]:
        """The as_of of each ranker that stands rolled back."""
        versions = (version for domain in DOMAINS for version in self.versions(country, domain).values())
        return [version.as_of for version in versions if version.rolled_back]

    def download(self, country: str, domain: Scope, version: int, into: Path) -> Bundle:
        """Puts the bundle's files in the folder `into`. Raises a BundleError unless it is whole and this model's."""
        name = model_name(country, domain)
        with tempfile.TemporaryDirectory(prefix="uvr-bundle-") as scratch:
            with self.tracking.reach() as client:
                found = unless(MISSING, lambda: client.get_model_version(name, str(version)))
                if not found:
                    raise UvrError(f"{name} has no version {version}.")
                files = self.tracking.artifacts(client.get_model_version_download_uri(name, str(version)))
                if not files.list_artifacts(BUNDLE_PATH):
                    raise BundleError(f"{name} version {version}: its files are missing from MLflow's artifact store")
                folder = Path(files.download_artifacts(BUNDLE_PATH, scratch))
            try:
                manifest = Bundle.open(folder).manifest
            except BundleError as error:
                raise BundleError(str(error).replace(str(folder), f"{name} version {version}", 1)) from None
            if (manifest.country, manifest.domain) != (country, domain):
                raise BundleError(f"{name} version {version} holds a bundle for {manifest.country} {manifest.domain}")
            shutil.copytree(folder, into, dirs_exist_ok=True)
        return Bundle(into, manifest)

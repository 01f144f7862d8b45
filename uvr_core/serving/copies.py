"""Local copies of what is being served, from which a restart can serve while MLflow or the online store is down.

    <country>/snapshot                      the stores and their statistics, and nothing of any user
    <country>/<domain>/<instant>-v<N>/      a bundle

Each appears by one rename, so that processes may share the folder and a crash leaves no half of a copy.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uvr_core.errors import ConfigError
from uvr_core.serving.snapshot import Snapshot
from uvr_core.serving.store import now
from uvr_core.terms import Scope


class Copies:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"Cannot make {folder}: {error.strerror}. Set UVR_HOME to a writable folder.") from None

    def countries(self) -> list[str]:
        return sorted(path.name for path in self._folder.glob("[A-Z]*"))

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A path to write to, which is removed unless it is kept."""
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=self._folder) as folder:
            yield Path(folder, "draft")

    def bundle(self, country: str, domain: Scope) -> tuple[Path, int] | None:
        """The folder and version of the bundle that was kept last."""
        kept = self._bundles(country, domain)
        return (kept[-1], int(kept[-1].name.partition("-v")[2])) if kept else None

    def keep_bundle(self, draft: Path, country: str, domain: Scope, version: int) -> None:
        earlier = self._bundles(country, domain)
        (self._folder / country / domain).mkdir(parents=True, exist_ok=True)
        draft.rename(self._folder / country / domain / f"{now():020}-v{version}")
        for folder in earlier:
            shutil.rmtree(folder, ignore_errors=True)

    def snapshot(self, country: str) -> Snapshot | None:
        path = self._folder / country / "snapshot"
        return Snapshot.from_bytes(path.read_bytes()) if path.exists() else None

    def keep_snapshot(self, snapshot: Snapshot) -> None:
        folder = self._folder / snapshot.head.country
        folder.mkdir(exist_ok=True)
        with self.draft() as draft:
            draft.write_bytes(snapshot.to_bytes())
            draft.replace(folder / "snapshot")

    def _bundles(self, country: str, domain: Scope) -> list[Path]:
        return sorted((self._folder / country / domain).glob("[0-9]*-v[0-9]*"))

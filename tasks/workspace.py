"""A job's files in the blob store, which is all that its tasks share.

    <work>/<COUNTRY>/job-<Unix seconds>-<random>/
        extract/, slates/<shard> hold user data, and go when the run ends
        classifier/, rankers/    stay for a few days, as the cache and for warm starts
        trained-<key>            says that both are whole, and what they were made from
        outcome.json, report.html, failed-<stage>, errors-<stage>

Flyte's own cache cannot see a change in a file or in helper code, and crashes once a cached folder is pruned.
"""

import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from flytekit import FlyteContextManager

from tasks import deployment
from uvr_core.home import home, in_pod

DAY = 86_400
REUSE_SECONDS = 2 * DAY
KEEP_SECONDS = REUSE_SECONDS + DAY  # so that no folder goes while a run reads it
USER_DATA = ("extract", "slates")


class Workspace:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._access = FlyteContextManager.current_context().file_access
        self._store = self._access.get_filesystem_for_path(folder)
        self._store.invalidate_cache()
        self._is_local = not self._access.is_remote(folder)

    @classmethod
    def new(cls, country: str) -> Self:
        raw_prefix = FlyteContextManager.current_context().file_access.raw_output_prefix
        work = deployment.WORK or (raw_prefix if in_pod() else str(home() / "work"))
        return cls(f"{work.removeprefix('file://').rstrip('/')}/{country}/job-{time.time():.0f}-{uuid.uuid4().hex}")

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """A stage's output on this machine. It may be the original, so it is not to be changed."""
        if self._is_local:
            yield Path(self._path(name))
            return
        with tempfile.TemporaryDirectory(prefix=f"uvr-{name}-") as copy:
            self._access.get_data(self._path(name), copy, is_multipart=True)
            yield Path(copy)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """An empty folder, whose content replaces whatever an earlier attempt left."""
        self._remove(self._path(name))
        if self._is_local:
            Path(self._path(name)).mkdir(parents=True)
            yield Path(self._path(name))
            return
        with tempfile.TemporaryDirectory(prefix="uvr-out-") as out:
            yield Path(out)
            self._access.put_data(out, self._path(name), is_multipart=True)

    def write_text(self, name: str, text: str) -> None:
        if self._is_local:
            Path(self.folder).mkdir(parents=True, exist_ok=True)
        self._store.pipe_file(self._path(name), text.encode(errors="replace"))

    def read_text(self, name: str) -> str | None:
        with suppress(FileNotFoundError):
            return self._store.cat_file(self._path(name)).decode()
        return None

    def count(self, name: str) -> int:
        """Adds one to a counter, and returns it."""
        total = int(self.read_text(name) or 0) + 1
        self.write_text(name, str(total))
        return total

    def note_failure(self, stage: str, cause: str) -> None:
        self.write_text(f"failed-{stage}", cause)

    def clear_failure(self, stage: str) -> None:
        self._store.rm_file(self._path(f"failed-{stage}"))

    def failures(self) -> dict[str, str]:
        """The cause, by stage."""
        notes = [name for name in self._list(self.folder) if name.startswith("failed-")]
        unwritten = "its cause could not be saved, as on a full disk: see the log"
        return {name.removeprefix("failed-"): self.read_text(name) or unwritten for name in notes}

    def mark_trained(self, key: str) -> None:
        self.write_text(f"trained-{key}", "")

    def unmark_trained(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self._store.rm_file(self._path(f"trained-{key}"))

    def find_trained(self, key: str) -> str:
        """The folder of a recent job of this country that finished training with this key, or empty text."""
        wanted = (f"trained-{key}", "classifier", "rankers")
        return next((folder for folder in self.recent() if set(self._list(folder)).issuperset(wanted)), "")

    def recent(self) -> list[str]:
        """The folders of this country's other jobs whose files may be reused, oldest first."""
        return [folder for folder, age in self._neighbours() if age < REUSE_SECONDS and folder != self.folder]

    def clean_up(self) -> None:
        """Removes this job's user data, and all that the country's old or abandoned jobs left."""
        for name in USER_DATA:
            self._remove(self._path(name))
        for folder, age in self._neighbours():
            if age > KEEP_SECONDS:
                self._remove(folder)

    def _neighbours(self) -> list[tuple[str, float]]:
        """Each job folder of this country with its age, oldest first. Nothing else that lies there is touched."""
        parent = self.folder.rpartition("/")[0]
        jobs = (re.fullmatch(r"job-(\d+)-[0-9a-f]{32}", name) for name in self._list(parent))
        return [(f"{parent}/{job[0]}", time.time() - int(job[1])) for job in jobs if job]

    def _list(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError):
            return sorted(path.rstrip("/").rpartition("/")[2] for path in self._store.ls(folder, detail=False))
        return []

    def _remove(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(folder) if self._is_local else self._store.rm(folder, recursive=True)

    def _path(self, name: str) -> str:
        return f"{self.folder}/{name}"

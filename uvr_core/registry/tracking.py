"""The connection to MLflow: a server if MLFLOW_TRACKING_URI names one, else SQLite in UVR_HOME."""

import os
import shlex
import shutil
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.entities import PagedList

from uvr_core.data.files import without_credentials
from uvr_core.errors import UvrError
from uvr_core.home import home, refuse_in_pod

T = TypeVar("T")
MISSING, TAKEN = "RESOURCE_DOES_NOT_EXIST", "RESOURCE_ALREADY_EXISTS"
_TRAINING_VIEW = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens its GenAI pages


class RegistryError(UvrError):
    """MLflow did not answer, or not in time. Nothing may be concluded from it, and a retry can succeed."""


class Tracking:
    def __init__(self) -> None:
        self._home = home()
        self._embedded = f"sqlite:///{self._home / 'mlflow.db'}"
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or self._embedded
        self.address = without_credentials(self.uri, self.uri)
        self.is_server = self.uri.startswith(("http://", "https://", "databricks"))
        if not self.is_server:
            refuse_in_pod("MLflow", "MLFLOW_TRACKING_URI")

    @property
    def is_unborn(self) -> bool:
        """Whether the embedded store is yet to be made. Readers ask, so as to leave no empty store behind."""
        return self.uri == self._embedded and not (self._home / "mlflow.db").exists()

    @property
    def how_to_open(self) -> str:
        if self.is_server:
            return self.address
        beside_python = shutil.which("mlflow", path=sysconfig.get_path("scripts"))
        program = beside_python if beside_python and beside_python != shutil.which("mlflow") else "mlflow"
        return shlex.join([program, "ui", "--backend-store-uri", self.address])

    @contextmanager
    def reach(self) -> Iterator[MlflowClient]:
        """Yields the client. Whatever goes wrong with it becomes a RegistryError without credentials."""
        try:
            yield self._client
        except UvrError:
            raise
        except Exception as error:  # each database and artifact store has exceptions of its own
            cause = without_credentials(str(error), self.uri)
            raise RegistryError(f"MLflow at {self.address} failed: {cause}") from None

    def experiment(self, name: str) -> str:
        """The id of the experiment, which is made on first use."""
        location = None if self.is_server else (self._home / "artifacts").as_uri()
        with self.reach() as client:
            found = client.get_experiment_by_name(name)
            if not found:
                unless(TAKEN, lambda: client.create_experiment(name, location, _TRAINING_VIEW))
                found = client.get_experiment_by_name(name)
            if not found or found.lifecycle_stage != "active":
                raise UvrError(f"The MLflow experiment {name} was deleted. Restore it: `mlflow experiments restore`.")
            return found.experiment_id

    def artifacts(self, uri: str) -> ArtifactRepository:
        return get_artifact_repository(uri, tracking_uri=self.uri, registry_uri=self.uri)

    @cached_property
    def _client(self) -> MlflowClient:
        if self.is_unborn:
            self._create_embedded()
        return MlflowClient(self.uri, self.uri)

    def _create_embedded(self) -> None:
        """MLflow's first use of SQLite survives neither a second process nor a kill, so it happens aside."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore  # slow to import, and seldom needed

        self._home.mkdir(parents=True, exist_ok=True)
        with FileLock(self._home / "mlflow.lock"), tempfile.TemporaryDirectory(dir=self._home) as aside:
            if self.is_unborn:
                SqlAlchemyStore(f"sqlite:///{aside}/mlflow.db", (self._home / "artifacts").as_uri()).engine.dispose()
                Path(aside, "mlflow.db").rename(self._home / "mlflow.db")


def unless(code: str, call: Callable[[], T]) -> T | None:
    """The call's result, or None if MLflow answered with exactly this error code."""
    try:
        return call()
    except MlflowException as error:
        if error.error_code != code:
            raise
        return None


def all_pages(search: Callable[[str | None], PagedList[T]]) -> Iterator[T]:
    page = search(None)
    yield from page
    while page.token:
        page = search(page.token)
        yield from page

"""Finds a table's files in a folder or an object store."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import fsspec
from fsspec.implementations.local import LocalFileSystem

from uvr_core.errors import DataError, UvrError

SUFFIXES = (".parquet", ".csv", ".csv.gz", ".tsv", ".tsv.gz")
_MARKER = re.compile(r"/[_.][^/=]*(/|$)|/$|_\$folder\$$")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def without_credentials(text: str, uri: str) -> str:
    """Removes the user, password and query of `uri` from `text`, wherever a client has quoted them."""
    for secret in (
        *re.findall(r"://(.*@)", uri),
        *re.findall(r"://[^?]*(\?.*)", uri),
        *re.findall(r":([^:/].*)@", uri),
    ):
        text = text.replace(secret, "")
    return text


@dataclass(frozen=True)
class File:
    filesystem: fsspec.AbstractFileSystem
    data: str = field(repr=False)
    path: str = field(repr=False)
    name: str  # from the country's code on, so that it holds no credentials

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that Hive-style folders, such as `domain=retail/`, give to the file's rows."""
        pairs = (folder.split("=", 1) for folder in self.name.split("/")[:-1] if "=" in folder)
        return {key: None if value == _HIVE_NULL else unquote(value) for key, value in pairs}

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """The file itself, or a copy of a remote one that lasts for the block."""
        if isinstance(self.filesystem, LocalFileSystem):
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder) / Path(self.name).name
            with reaching("", self.data):
                self.filesystem.get_file(self.path, str(copy))
            yield copy


class CountryFolder:
    """`DATA/<COUNTRY>/`."""

    def __init__(self, data: str, country: str) -> None:
        self.country, self._data = country, data
        self.name = f"{without_credentials(data, data).rstrip('/')}/{country}"
        with reaching(self.name, self._data):
            self._filesystem, root = fsspec.url_to_fs(data)
            self._root = f"{root.rstrip('/')}/{country}"
            self._filesystem.invalidate_cache()
            if not self._filesystem.isdir(self._root):
                raise DataError(
                    f"{self.name}: no such folder. DATA holds a folder for each country, named by its code."
                )
            self._entries = sorted(path.rstrip("/") for path in self._filesystem.ls(self._root, detail=False))

    def files(self, table: str) -> list[File]:
        """The table's files, or none. Markers and work in progress, which start with _ or a dot, are skipped."""
        names = {table, *(table + suffix for suffix in SUFFIXES)}
        found = [path for path in self._entries if path.rpartition("/")[2].lower() in names]
        if len(found) > 1:
            both = " and ".join(self._file(path).name for path in found)
            raise DataError(f"{both} each hold {table}. Keep one.")
        if not found:
            return []
        with reaching(self.name, self._data):
            paths = self._filesystem.find(found[0] + "/") if self._filesystem.isdir(found[0]) else found
        files = [self._file(path) for path in sorted(paths)]
        if any("/_delta_log/" in file.name for file in files):
            raise DataError(f"{self.country}/{table} is a Delta table, whose files hold deleted rows too. Export it.")
        files = [file for file in files if not _MARKER.search(file.name)]
        strange = [file.name for file in files if not file.name.lower().endswith(SUFFIXES)]
        if strange:
            raise DataError(
                f"{strange[0]}: {len(strange):,} file(s) of {table} end in none of {', '.join(SUFFIXES)}. "
                "Rename them, or move them away."
            )
        return files

    def _file(self, path: str) -> File:
        return File(self._filesystem, self._data, path, self.country + path.removeprefix(self._root))


@contextmanager
def reaching(name: str, data: str) -> Iterator[None]:
    """Turns a failure to read `name` into a DataError, without the credentials of the URI `data`."""
    try:
        yield
    except UvrError:
        raise
    except Exception as error:  # each object store's client has exceptions of its own
        raise DataError(f"{name} cannot be read: {without_credentials(str(error), data)}".lstrip()) from None

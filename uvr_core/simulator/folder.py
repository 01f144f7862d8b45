"""The country folder that a simulation goes to. Only files that an earlier simulation wrote are ever replaced."""

import hashlib
import posixpath
from pathlib import Path, PurePosixPath
from typing import Literal

import fsspec
from pydantic import BaseModel, ValidationError

from uvr_core.errors import DataError

RECEIPT = "simulation.json"


class Receipt(BaseModel):
    """What a simulation wrote, and how to write it again."""

    format: Literal[1]
    arguments: dict[str, str | int]
    sha256: dict[str, str]  # by path within the folder


class CountryFolder:
    def __init__(self, data: str, country: str) -> None:
        self.name = posixpath.join(data, country)
        try:
            self.fs, self.root = fsspec.url_to_fs(self.name)
        except (ImportError, ValueError) as error:
            raise DataError(f"Cannot open {self.name}: {error}") from None

    def own_files(self) -> list[str]:
        """The files of an earlier simulation. Raises DataError if the folder holds any other, hidden ones aside."""
        found = {PurePosixPath(path).relative_to(self.root).as_posix() for path in self.fs.find(self.root)}
        names = sorted(name for name in found if not PurePosixPath(name).name.startswith("."))
        receipt = self._receipt() if RECEIPT in names else None
        for name in names:
            if not (receipt and (name == RECEIPT or self._is_unchanged(name, receipt))):
                raise DataError(
                    f"{self.name} holds {name}, which is not the simulator's output or has changed since. "
                    "Nothing there was touched: simulate into another folder, or move the file away."
                )
        return names

    def replace_with(self, staged: Path, arguments: dict[str, str | int]) -> None:
        """Removes the earlier simulation, and copies in the files under `staged`."""
        files = {path.relative_to(staged).as_posix(): path for path in sorted(staged.rglob("*.parquet"))}
        digests = {name: _digest(fsspec.filesystem("file"), str(path)) for name, path in files.items()}
        # The receipt outlasts the old files and precedes the new ones, so that a stopped run can be repeated.
        old = [name for name in self.own_files() if name != RECEIPT]
        for name in old:
            self.fs.rm_file(f"{self.root}/{name}")
        for subfolder in _subfolders(old):
            # An empty slates/ beside slates.parquet would be a second table of that name.
            if self.fs.exists(emptied := f"{self.root}/{subfolder}") and not self.fs.ls(emptied):
                self.fs.rmdir(emptied)
        for subfolder in {"", *_subfolders(list(files))}:
            self.fs.makedirs(f"{self.root}/{subfolder}", exist_ok=True)
        receipt = Receipt(format=1, arguments=arguments, sha256=digests)
        self.fs.pipe_file(f"{self.root}/{RECEIPT}", receipt.model_dump_json(indent=2).encode())
        for name, path in files.items():
            self.fs.put_file(str(path), f"{self.root}/{name}")

    def _receipt(self) -> Receipt | None:
        try:
            return Receipt.model_validate_json(self.fs.cat_file(f"{self.root}/{RECEIPT}"))
        except ValidationError:
            return None

    def _is_unchanged(self, name: str, receipt: Receipt) -> bool:
        return name in receipt.sha256 and receipt.sha256[name] == _digest(self.fs, f"{self.root}/{name}")


def _digest(fs: fsspec.AbstractFileSystem, path: str) -> str:
    with fs.open(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _subfolders(names: list[str]) -> set[str]:
    return {name.partition("/")[0] for name in names if "/" in name}

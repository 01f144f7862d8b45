"""Writes a sweep's choice into the user's config file.

A YAML writer would restyle the whole file. So the values are spliced into its text, where the parser found them, and
the result is kept only if it reads back as the old settings with these changed.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import fsspec
import yaml
from filelock import FileLock
from fsspec.implementations.local import LocalFileSystem

from uvr_core.config import load_config
from uvr_core.data.files import without_credentials
from uvr_core.errors import ConfigError
from uvr_core.evaluation.sweep import Setting
from uvr_core.home import home


def write_setting(data: str, path: str | None, country: str, setting: Setting) -> str:
    """Sets `countries.<country>.ranker` in the config file, making that if need be. Returns its name."""
    uri = path or f"{data.rstrip('/')}/uvr.yaml"
    name = without_credentials(uri, uri)
    try:
        filesystem, place = fsspec.url_to_fs(uri)
        local = Path(place).resolve() if isinstance(filesystem, LocalFileSystem) else None
        # Another country's sweep may end at the same moment.
        lock: AbstractContextManager[object] = FileLock(home() / "config.lock") if local else nullcontext()
        with lock:
            load_config(data, country, path)  # refuses a file that has been spoilt since the sweep began
            old = filesystem.cat_file(place) if filesystem.exists(place) else b""
            new = with_setting(old, country, setting)
            _replace(local, new) if local else filesystem.pipe_file(place, new)
    except (OSError, ConfigError) as error:
        cause, lines = without_credentials(str(error), uri), with_setting(b"", country, setting).decode()
        raise ConfigError(f"{name} was left as it is: {cause}. Add this to it yourself:\n{lines}") from None
    return name


def with_setting(content: bytes, country: str, setting: Setting) -> bytes:
    encoding = yaml.reader.Reader(content).encoding or "utf-8"
    text, expected = content.decode(encoding), yaml.safe_load(content)
    try:
        for name, value in setting.items():
            keys = ["countries", country, "ranker", name]
            text, expected = _spliced(text, keys, value), _changed(expected, keys, value)
        if yaml.safe_load(text) == expected:
            return text.encode(encoding)
    except yaml.YAMLError:
        pass
    raise ConfigError(f"an edit for {country} would change other settings, as it does through a YAML anchor")


def _changed(document: Any, keys: list[str], value: object) -> Any:
    """A copy with the value at these keys."""
    if not keys:
        return value
    document = document or {}
    return document | {keys[0]: _changed(document.get(keys[0]), keys[1:], value)}


def _spliced(text: str, keys: list[str], value: object) -> str:
    node = yaml.compose(text, yaml.SafeLoader)
    while keys and isinstance(node, yaml.MappingNode):
        if not (found := [child for key, child in node.value if key.value == keys[0]]):
            break
        node, keys = found[-1], keys[1:]
    if node is None:
        return _with_lines(text, len(text), 0, keys, value)
    start, end = node.start_mark.index, node.end_mark.index
    if not isinstance(node, yaml.MappingNode):
        return f"{text[:start]}{' ' if start == end else ''}{_inline(keys, value)}{text[end:]}"
    if node.flow_style:
        start = text.index("{", start) + 1
        return f"{text[:start]}{_inline(keys, value)[1:-1]}{', ' if node.value else ''}{text[start:]}"
    line_end = text.find("\n", max(_ends(node, set())) - 1) + 1 or len(text)
    return _with_lines(text, line_end, node.value[0][0].start_mark.column, keys, value)


def _with_lines(text: str, place: int, indent: int, keys: list[str], value: object) -> str:
    newline, before = "\r\n" if "\r\n" in text else "\n", text[:place]
    lines = yaml.safe_dump(_changed(None, keys, value)).splitlines()
    opening = newline if before.lstrip("\ufeff") and not before.endswith("\n") else ""
    return before + opening + "".join(f"{' ' * indent}{line}{newline}" for line in lines) + text[place:]


def _inline(keys: list[str], value: object) -> str:
    return yaml.safe_dump([_changed(None, keys, value)], default_flow_style=True, width=1000).strip()[1:-1]


def _ends(node: yaml.Node, seen: set[int]) -> Iterator[int]:
    """Where each value within the node ends. A block's own end lies past the comments that follow it."""
    if not isinstance(node, yaml.CollectionNode) or node.flow_style:
        yield node.end_mark.index
    elif id(node) not in seen:
        seen.add(id(node))
        for item in node.value:
            for child in item if isinstance(item, tuple) else [item]:
                yield from _ends(child, seen)


def _replace(file: Path, content: bytes) -> None:
    """All at once, so that neither a full disk nor a retrain that starts now meets half a file."""
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".uvr-") as scratch:
        draft = Path(scratch, file.name)
        draft.write_bytes(content)
        if file.exists():
            file.open("ab").close()  # a rename would pass over a file's being read-only
            shutil.copymode(file, draft)
        draft.replace(file)

"""Whether a command's subcommands, flags, targets and files exist, without running it."""

import re
import tomllib
from importlib import import_module
from importlib.util import find_spec

import click
from flytekit.clis.sdk_in_container.pyflyte import main as pyflyte

from tests.manual.pages import without_variables
from tests.programs import ROOT
from uvr_cli.main import main as uvr


def unknown_words(words):
    program, *rest = without_variables(words) or [""]
    check = {"uvr": _uvr, "pyflyte": _pyflyte, "make": _make, "python": _python, "pip": _pip}.get(program)
    files = [word for word in rest if re.match(r"(k8s|workflows|examples|scripts)(/|$)", word)]
    return [file for file in files if not (ROOT / file).exists()] or (check(rest) if check else [])


def _uvr(words):
    command = uvr
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        if (command := command.commands.get(words[0])) is None:
            return words[:1]
        words = words[1:]
    return _unknown_flags(words, _flags(command))


def _pyflyte(words):
    command = next((pyflyte.commands[word] for word in words if word in pyflyte.commands), None)
    if command is None:
        return words[:1]
    file = next((i for i, word in enumerate(words) if word.endswith(".py")), len(words))
    unknown = _unknown_flags(words[:file], _flags(pyflyte) | _flags(command))
    if name := words[file + 1 : file + 2]:
        workflow = getattr(import_module(words[file].removesuffix(".py").replace("/", ".")), *name, None)
        inputs = workflow and {f"--{each}" for each in workflow.python_interface.inputs}
        unknown += _unknown_flags(words[file:], inputs) if workflow else name
    return unknown


def _make(words):
    makefile = (ROOT / "Makefile").read_text()
    patterns = (rf"\$\({word.split('=')[0]}\)" if "=" in word else rf"(?m)^{re.escape(word)}:" for word in words)
    return [word for word, pattern in zip(words, patterns, strict=True) if not re.search(pattern, makefile)]


def _python(words):
    if words[:1] != ["-m"] or len(words) < 2:
        return []
    if not (spec := find_spec(words[1])):
        return words[1:2]
    if not any(word.startswith("-") for word in words[2:]):
        return []
    main = getattr(import_module(words[1] + ".__main__" * bool(spec.submodule_search_locations)), "main", None)
    return _unknown_flags(words[2:], _flags(main)) if isinstance(main, click.Command) else []


def _pip(words):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    named = (name for word in words if word.startswith(".[") for name in word[2:-1].split(","))
    return [name for name in named if name not in extras]


def _flags(command):
    parameters = command.get_params(click.Context(command))
    return {flag for parameter in parameters for flag in (*parameter.opts, *parameter.secondary_opts)}


def _unknown_flags(words, flags):
    return [word for word in words if re.match(r"--?[a-z]", word) and word.split("=")[0] not in flags]

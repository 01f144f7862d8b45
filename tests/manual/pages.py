"""The manual's code blocks, and the commands in them and in its prose."""

import re
import shlex
import shutil
from textwrap import dedent
from typing import NamedTuple

from tests.programs import ROOT

# The README comes last: its retrain makes a champion that has learnt from days which another page scores.
PAGES = [*sorted(ROOT.glob("docs/*.md")), ROOT / "CONTRIBUTING.md", ROOT / "README.md"]
PROGRAMS = {"uvr", "pyflyte", "make", "python", "pip", "curl", "docker", "kubectl", "flytectl", "helm", "mlflow"}
_FENCE = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_ASSIGNMENT = re.compile(r"\w+=")


class Block(NamedTuple):
    language: str
    text: str


def blocks(page):
    """A block without a language is shell if a line of it starts with a program, and otherwise text."""
    for language, text in _FENCE.findall(page):
        starts = re.findall(r"^ *(?:\$ )?(?:\w+=\S* )*([\w.-]+) ", text, re.MULTILINE)
        is_shell = PROGRAMS.intersection(starts) or any(map(shutil.which, starts[:1]))
        named = {"bash": "sh", "shell": "sh", "console": "sh", "": "sh" if is_shell else "text"}
        yield Block(named.get(language, language), dedent(text))


def commands(script):
    """Each simple command as its words, with every optional `[--flag VALUE]` taken."""
    script = re.sub(r"\$\([^)]*\)", "$SUBSTITUTION", script.replace("\\\n", " "))
    for line in script.splitlines():
        line = re.sub(r"\[(--(?:'[^']*'|[^\]'])*)\]", r"\1", line.strip().removeprefix("$ "))
        lexer = shlex.shlex(line, posix=True, punctuation_chars="&;|")
        lexer.whitespace_split = True
        words = []
        for word in (*lexer, ";"):
            if word.strip("&;|"):
                words.append(word)
            elif words:
                yield words
                words = []


def mentioned(page):
    """The commands that the prose names, often only in part."""
    for span in re.findall(r"`([^`]+)`", _FENCE.sub("", page)):
        if PROGRAMS.intersection(without_variables(span.split())[:1]):
            yield from commands(" ".join(span.split()))


def without_variables(words):
    return words[next((i for i, word in enumerate(words) if not _ASSIGNMENT.match(word)), len(words)) :]

"""Finds the real programs that some tests run. `scripts/install-test-tools` fetches the missing ones."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOOLS = ROOT / ".tools"


def program(*names: str) -> str:
    """The path of the first of `names` in .tools/ or on PATH. Without one the test skips, or fails under CI=true."""
    search = os.pathsep.join([*map(str, sorted(TOOLS.glob("*/bin"))), *os.get_exec_path()])
    found = next((path for name in names if (path := shutil.which(name, path=search))), None)
    if found is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{names[0]} is not installed: see scripts/install-test-tools")
    return found

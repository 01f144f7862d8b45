"""What goes into the image and into a fast registration."""

import tomllib

import pytest
from flytekit.tools.ignore import DockerIgnore, FlyteIgnore
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.programs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_every_dependency_is_pinned_within_its_range():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    groups = [PROJECT["project"]["dependencies"], *PROJECT["project"]["optional-dependencies"].values()]
    for wanted in (Requirement(line) for group in groups for line in group):
        version = versions.get(canonicalize_name(wanted.name))
        assert version and version in wanted.specifier, f"{wanted} is pinned at {version}: run `make pins`"


@pytest.mark.parametrize("rules", [DockerIgnore, FlyteIgnore])
def test_source_is_shipped_and_data_is_not(rules):
    ignored = rules(ROOT).is_ignored
    packages = [pattern.rstrip("*") for pattern in PROJECT["tool"]["setuptools"]["packages"]["find"]["include"]]
    source = [*(f"{package}/__init__.py" for package in packages), "uvr_core/evaluation/templates/style.css"]
    assert not any(map(ignored, source))
    assert all(map(ignored, [".env", ".uvr/mlflow.db", "data/FIN/orders.csv", "tasks/__pycache__/a.pyc"]))

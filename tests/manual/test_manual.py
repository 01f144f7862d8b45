"""Every command and snippet of the manual runs as written, or is listed here with the reason why it cannot."""

import os
import re
import shutil
from pathlib import Path

import pytest
import yaml

import workflows.daily
from tests.manual.pages import PAGES, blocks, commands, mentioned, without_variables
from tests.manual.reader import DAYS, Reader, can_run, invoke
from tests.manual.vocabulary import unknown_words
from tests.programs import ROOT
from tests.serving.harness import uvr_serve
from uvr_core.simulator.simulate import simulate

# By a pattern that the command's start must match.
NOT_RUN = {
    r"make (install|demo|demo-collections|serve|test|lint|pins)\b|pip install|\. \.venv/": "it installs into .venv",
    r"make bench|python -m benchmarks": "benchmarks take minutes to hours",
    r"docker |export IMAGE=": "it needs Docker and an image registry",
    r"kubectl |flytectl |password=|(\S+ )*make register|MLFLOW_TRACKING_URI=http": "it needs a cluster",
    r"pyflyte run --remote|for day in |do$|done$": "it needs a cluster",
    r"uvr simulate s3://": "it needs a bucket",
}
PROSE = ("text", "mermaid")
# As small as will pass the gate, since the manual trains some sixty rankers.
QUICK = {
    "walk_forward_slices": 0,
    "classifier": {"epochs": 1, "layers": 1, "width": 16, "store_size": 16, "feed_forward": 16},
    "ranker": {"trees": 2, "negatives": 10, "base_width": 8, "refit": False},
    "windows": {"max_holdout_days": 4, "train_days": 6, "max_train_days": 6},
    "gate": {"min_trial_sessions": 20, "max_champion_loss": None, "max_anchor_loss": None},
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)


def scripted(text):
    return [words for block in blocks(text) if block.language == "sh" for words in commands(block.text)]


def is_excused(words):
    return any(re.match(pattern, " ".join(words)) for pattern in NOT_RUN)


def faults(text):
    """What can be told without running anything."""
    found = [
        f"{' '.join(words)}: neither run nor in NOT_RUN"
        for words in scripted(text)
        if not (can_run(words) or is_excused(words))
    ]
    for words in (*scripted(text), *mentioned(text)):
        found += [f"{' '.join(without_variables(words))}: there is no {word}" for word in unknown_words(words)]
    languages = {block.language for block in blocks(text)} - {"sh", "python", "yaml", "json", *PROSE}
    return found + [f"nothing runs {language}" for language in languages]


@pytest.fixture(scope="module")
def reader(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(tiny, folder / "data")
    simulate(str(folder / "data"), "DNK", "tiny")
    (folder / "data/uvr.yaml").write_text(yaml.safe_dump(QUICK))
    shutil.copytree(ROOT / "examples", folder / "examples")
    # pyflyte wants the files under its own folder. Their modules are already imported, from the repository.
    shutil.copytree(Path(workflows.daily.__file__).parent, folder / "workflows")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if re.match(r"UVR_|MLFLOW_\w+_URI", name)]:
            patch.delenv(name)
        patch.chdir(folder)
        for day in DAYS:
            invoke(f"uvr retrain data --country FIN --as-of {day}")
        with uvr_serve() as server:
            yield Reader(server)


@each_page
def test_each_command_exists_and_is_run_or_excused(page):
    assert faults(page.read_text("utf-8")) == []


@each_page
def test_the_page_runs_as_written(page, reader):
    Path("data/uvr.yaml").write_text(yaml.safe_dump(QUICK))  # a sweep edits it
    for language, text in blocks(page.read_text("utf-8")):
        if language == "sh":
            for words in filter(can_run, commands(text)):
                reader.shell(words)
        elif language not in PROSE:
            getattr(reader, language)(text)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("```sh\nuvr status && helm install flyte\n```", "helm install flyte: neither run nor in NOT_RUN"),
        ("```\ncurl http://example.com/v1/rank\n```", "neither run nor in NOT_RUN"),
        ("```\nuvr retrain DATA \\\n  [--wet-run]  # why\n```", "there is no --wet-run"),
        ("```sh\npyflyte run --remote workflows/daily.py retrain_all --as-of X\n```", "there is no --as-of"),
        ("Then `uvr import nothing`.", "there is no nothing"),
        ("Then `make bench-all`.", "there is no bench-all"),
        ("Then `python -m benchmarks --fast`.", "there is no --fast"),
        ("```sql\nselect 1\n```", "nothing runs sql"),
    ],
)
def test_a_wrong_or_unaccounted_command_is_found(text, fault):
    (found,) = faults(text)
    assert found.endswith(fault)

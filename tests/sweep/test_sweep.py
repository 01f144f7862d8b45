"""Sweeps of a tiny country."""

import shutil
from datetime import timedelta

import pytest
import yaml

from tests.registry.test_commands import uvr
from uvr_core.config import load_config
from uvr_core.evaluation.sweep import Request, Sweep
from uvr_core.simulator.simulate import simulate
from uvr_core.stages import classifier, extract
from uvr_core.stages.sweep import sweep

QUICK = {
    "walk_forward_slices": 0,
    "classifier": {"epochs": 1, "layers": 1},
    "ranker": {"trees": 10, "trial_weight": 8, "negatives": 10},
    "windows": {"max_holdout_days": 4, "train_days": 8, "max_train_days": 8},
}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    simulate(str(folder), "FIN", "tiny")
    (folder / "uvr.yaml").write_text("# Ours\n" + yaml.safe_dump(QUICK))
    return folder


@pytest.fixture
def data(simulated, tmp_path):
    return shutil.copytree(simulated, tmp_path / "data")


def trained(data, tmp_path):
    (tmp_path / "classifier").mkdir()
    extracted = extract.extract(str(data), "FIN", None, load_config(str(data), "FIN"), tmp_path / "extract")
    classifier.train(extracted, tmp_path / "classifier")
    return extracted, tmp_path / "classifier"


def test_weight_buys_trials_with_reorders_and_the_test_days_are_not_read(data, tmp_path):
    extracted, checkpoints = trained(data, tmp_path)
    windows = extracted.windows
    for day in range((windows.end - windows.test_start).days):
        shutil.rmtree(extracted.folder / "slates" / str(windows.test_start + timedelta(day)))
    result = sweep(extracted, checkpoints, Request(trial_weights=[8], negatives=[3]))
    light, heavy, fewer_negatives, _ = result.points
    assert result.reference == "production"
    assert heavy.trial_uplift > light.trial_uplift + 0.05
    assert heavy.worst_reorder_uplift < light.worst_reorder_uplift - 0.05
    assert fewer_negatives.uplift["all"] != light.uplift["all"]
    assert fewer_negatives.uplift["all"].sessions == light.uplift["all"].sessions


@pytest.mark.usefixtures("registry")
def test_the_command_writes_its_choice_against_weight_1_for_orders_only(data, tmp_path):
    for table in ("sessions", "slates"):
        (data / "FIN" / f"{table}.parquet").unlink()
    before = (data / "uvr.yaml").read_text()
    command = "sweep", str(data), "--country", "FIN", "--trial-weight", "8", "--negatives", "10"

    assert "Chose trial_weight 1, negatives 10" in uvr(*command, "--max-reorder-loss", "0", "--dry-run")
    assert (data / "uvr.yaml").read_text() == before
    (job,) = (tmp_path / "home/work/FIN").iterdir()
    result = Sweep.model_validate_json((job / "sweep.json").read_bytes())
    assert (result.reference, result.points[0].trial_uplift) == ("trial weight 1", 0)
    assert (job / "sweep.html").read_text().count("<circle") == 2
    assert not (job / "extract").exists()

    assert "Wrote it to" in uvr(*command, "--max-reorder-loss", "0")
    assert (data / "uvr.yaml").read_text().startswith(before)
    assert [load_config(str(data), country).ranker.trial_weight for country in ("FIN", "DNK")] == [1, 8]


@pytest.mark.usefixtures("registry")
def test_mistakes_are_named(data):
    assert "max_reorder_loss" in uvr("sweep", str(data), "--country", "FIN", "--max-reorder-loss", "15", code=1)
    assert "DNK failed in extract" in uvr("sweep", str(data), "--country", "DNK", code=1)

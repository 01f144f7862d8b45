"""The stage in the daily workflow, and its model behind the service."""

import shutil
from pathlib import Path

import pytest
import yaml
from fastapi.testclient import TestClient

from tests.registry.test_commands import uvr
from tests.two_tower.town import request, settings
from uvr_core.serving.app import create_app
from uvr_core.serving.champions import Champions
from uvr_core.serving.copies import Copies
from uvr_core.serving.store import OnlineStore

QUICK_RANKER = {
    "walk_forward_slices": 0,
    "classifier": {"epochs": 1, "layers": 1, "width": 16, "store_size": 16, "feed_forward": 16},
    "ranker": {"trees": 3, "negatives": 5, "refit": False},
}


@pytest.fixture
def retrain(town, tmp_path):
    data = shutil.copytree(town, tmp_path / "data")

    def run(day, code=0, **collections):
        (data / "uvr.yaml").write_text(yaml.safe_dump(settings(**collections) | QUICK_RANKER))
        return uvr("retrain", str(data), "--country", "FIN", "--as-of", f"2026-03-{day}", code=code)

    return run


def test_the_model_is_gated_served_rolled_back_and_switched_off(retrain, registry, tmp_path):
    champions = Champions(registry, OnlineStore.open(30), Copies(tmp_path / "serving"), None)
    client = TestClient(create_app(champions, None), base_url="http://127.0.0.1")

    def answering(tag):
        champions.refresh_snapshots()
        champions.refresh_models()
        answer = client.post("/v1/rank", json=request(tag)).raise_for_status().json()
        return answer.get("model", "restaurant"), answer["model_version"]

    retrain(19)
    assert "recall@10" in retrain(20)
    assert answering("Burgers") == ("collections", 2)
    assert answering(None)[0] == "restaurant"

    with registry.tracking.reach() as mlflow:
        run = mlflow.get_run(registry.versions("FIN", "collections")[2].run_id)
        report = Path(mlflow.download_artifacts(run.info.run_id, "report.html", str(tmp_path))).read_text("utf-8")
    logged = {"recall_at_10/collections/ranker/new", "mrr/collections/ranker/new", "against_champion/collections/all"}
    assert logged <= run.data.metrics.keys()
    assert "Trial recall@10" in report and "users unseen in training" in report and "Baskets, known stores" in report

    assert "uvr-FIN-collections: the champion is version 1" in uvr(
        "rollback", "--country", "FIN", "--domain", "collections"
    )
    assert answering("Burgers") == ("collections", 1)

    # An encoder that does not load fails the run, but the rankers are still judged and the champion stays.
    output = retrain(21, code=1, encoder=str(tmp_path / "serving"))
    assert "failed in train_collections: collections.encoder" in output
    assert len(registry.versions("FIN", "restaurant")) == 3
    assert answering("Burgers") == ("collections", 1)

    assert "collections" not in retrain(21, enabled=False).replace(str(tmp_path), "")
    assert answering("Burgers")[0] == "restaurant"

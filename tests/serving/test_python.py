"""The Python API and the MLflow model give the server's answers."""

import json
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from mlflow.pyfunc import scoring_server

import uvr_core.serving
from tests.serving.harness import promote
from uvr_core.errors import BundleError
from uvr_core.serving.messages import RequestError
from uvr_core.serving.ranker import LiveRanker
from uvr_core.stages.publish import publish


def test_the_python_api(country, registry, start, regular, tmp_path):
    publish(country.days[0])
    with pytest.raises(BundleError, match="no restaurant champion"):
        LiveRanker.champion("FIN", "restaurant")
    promote(country.bundles["restaurant"], tmp_path / "v1")
    ranker = LiveRanker.champion("FIN", "restaurant")
    answer = ranker.rank(**{name: regular[name] for name in ("user_id", "lat", "lon", "time")})
    assert answer == start().post("/v1/rank", json=regular).json()
    for change, words in (({"lat": 100}, "lat: "), ({"domain": "retail"}, "only the restaurant stores of FIN")):
        with pytest.raises(RequestError, match=words):
            ranker.rank(**regular | change)


def test_the_mlflow_model(country, start, regular, tmp_path):
    publish(country.days[0])
    bundle = country.bundles["restaurant"]
    source = Path(uvr_core.serving.__file__).with_name("pyfunc.py")
    mlflow.pyfunc.save_model(
        tmp_path / "model", python_model=str(source), artifacts={"bundle": str(bundle.folder)}, pip_requirements=[]
    )
    model = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    priced = ["s00-0001", {"store_id": "s00-0002", "delivery_price": 2.5}]
    requests = [regular | {"limit": 2, "explain": True}, regular | {"user_id": None, "candidates": priced}]
    client = start(bundle)
    expected = [client.post("/v1/rank", json=request).json() | {"model_version": None} for request in requests]
    assert model.predict(requests) == model.predict(pd.DataFrame(requests)) == expected
    for body, answers in (({"dataframe_records": requests}, expected), ({"inputs": requests[0]}, expected[:1])):
        served = scoring_server.invocations(json.dumps(body), "application/json", model, None)
        assert json.loads(served.response)["predictions"] == answers

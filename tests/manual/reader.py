"""Someone who follows the manual, in a folder with a tiny country that has been retrained twice."""

import json
import shlex
import shutil
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path

import httpx
import mlflow
import yaml
from click.testing import CliRunner

from tests.manual.vocabulary import pyflyte, uvr
from tests.programs import program
from tests.serving.harness import extracted
from uvr_core.config import resolve_config
from uvr_core.data.sessions import all_sessions
from uvr_core.features.replay import Replay
from uvr_core.registry.models import Registry

SERVER = "http://127.0.0.1:8000"  # stands for the reader's own, which takes any free port
DAYS = "2026-05-24", "2026-05-25"
PLACEHOLDERS = {
    "DATA": "data",
    "DATE": DAYS[-1],
    "FILE": "data/uvr.yaml",
    "--to VERSION": "--to 1",
    "--version VERSION": "--version 2",
}


def can_run(words):
    """Only what keeps to the reader's folder and server."""
    addresses = [word for word in words if "://" in word]
    if words[0] == "curl":
        return bool(addresses) and all(address.startswith(f"{SERVER}/") for address in addresses)
    if words[:2] == ["uvr", "serve"]:
        return len(words) == 2
    return not addresses and "--remote" not in words and (words[0] == "uvr" or words[:2] == ["pyflyte", "run"])


def invoke(line):
    """In this process, since a new one spends longer on imports than these commands do on their work."""
    name, *arguments = shlex.split(line)
    result = CliRunner().invoke({"uvr": uvr, "pyflyte": pyflyte}[name], arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"


class Reader:
    def __init__(self, server):
        self._server = server

    def shell(self, words):
        line = shlex.join(words)
        for placeholder, value in PLACEHOLDERS.items():
            line = line.replace(f" {placeholder}", f" {value}")
        if words[0] == "curl":
            _curl(line.replace(SERVER, self._server.url))
        elif words[1] == "serve":
            assert json.loads(_curl(self._server.curl))["stores"]
        elif words[1] == "simulate":  # elsewhere, or it would replace the reader's country
            with tempfile.TemporaryDirectory() as empty, chdir(empty):
                invoke(line)
        else:
            invoke(line)

    def python(self, text):
        given = _classifier_inputs() if "Classifier.load(folder" in text else {}
        try:
            exec(text, given)
        finally:
            mlflow.set_tracking_uri(None)

    def yaml(self, text):
        document = yaml.safe_load(text)
        for country in {"FIN", *document.get("countries", ())}:
            resolve_config(document, country)

    def json(self, text):
        """Events, a request, or an answer, which must have the fields of a real one."""
        body = json.loads(text)
        with httpx.Client(base_url=self._server.url, trust_env=False) as client:
            if "model_version" in body:
                answer = json.loads(_curl(self._server.curl))
                assert body.keys() <= answer.keys() and body["stores"][0].keys() == answer["stores"][0].keys()
            else:
                response = client.post("/v1/events" if "events" in body else "/v1/rank", json=body)
                assert response.is_success, response.text


def _curl(line):
    command = [program("curl"), "--disable", "--noproxy", "*", "--fail-with-body", *shlex.split(line)[1:]]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"
    return result.stdout


def _classifier_inputs():
    folder = Path(tempfile.mkdtemp(dir=".")).resolve()
    shutil.copytree(Registry().download("FIN", "restaurant", 1, folder / "bundle").classifier, folder / "checkpoint-0")
    logs = extracted("data", folder / "extract").logs
    logged = next(Replay(logs, "live", 5).batches(all_sessions(logs).tail(5), ""))
    return {"folder": folder, "stores": logged.market.catalogue.table, "batch": logged.batch}

"""Runs the service: one process, which ranks on one core."""

import gc
import logging
import shlex
import socket
import sys
from collections.abc import Sequence

import torch
import uvicorn

from uvr_core.config import check_country_code
from uvr_core.home import home
from uvr_core.registry.models import Registry
from uvr_core.serving.app import create_app
from uvr_core.serving.champions import Champions
from uvr_core.serving.copies import Copies
from uvr_core.serving.example import example_request
from uvr_core.serving.listener import local_url
from uvr_core.serving.store import OnlineStore
from uvr_core.terms import SCOPES

START_WAIT_S = 15  # for MLflow, before serving begins with the local copies
MAX_CONNECTIONS = 1000


def run(
    listener: socket.socket, token: str | None, countries: Sequence[str] | None, poll_s: float, deadline_s: float
) -> None:
    for country in countries or ():
        check_country_code(country, "--countries: ")
    _log_to_stderr()
    torch.set_num_threads(1)
    # numpy often lets go of the GIL, and a request would wait 5 ms for a background thread to hand it back each time.
    sys.setswitchinterval(0.0002)

    champions = Champions(Registry(), OnlineStore.open(deadline_s), Copies(home() / "serving"), countries)
    champions.restore()
    config = uvicorn.Config(
        create_app(champions, token),
        log_level="warning",
        access_log=False,  # a path may hold a user's id
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_keep_alive=75,  # longer than load balancers keep an idle connection
        timeout_graceful_shutdown=20,
    )
    with champions.following(poll_s):
        champions.started.wait(START_WAIT_S)
        # A full collection over all that torch, MLflow and Numba define stalls requests for 70 ms. Loading the first
        # champion imports much of it.
        gc.collect()
        gc.freeze()
        print(greeting(champions, local_url(listener), has_token=token is not None), flush=True)
        uvicorn.Server(config).run([listener])


def greeting(champions: Champions, url: str, *, has_token: bool) -> str:
    opening = f"Listening on {url}, with the API's documentation at {url}/docs"
    if not champions.servable:
        return f"{opening}\nNo country has both a champion and a snapshot yet. After `uvr retrain`, one will be served."
    country, domain = min(champions.servable, key=lambda key: (key[0], SCOPES.index(key[1])))
    body = example_request(champions.store.held[country], domain).model_dump_json(exclude_unset=True)
    bearer = ' -H "Authorization: Bearer $UVR_API_TOKEN"' if has_token else ""
    return f"{opening}\nTry:\n  curl {url}/v1/rank{bearer} -H 'Content-Type: application/json' -d {shlex.quote(body)}"


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger = logging.getLogger("uvr_core.serving")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False

"""The HTTP interface."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import orjson
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from uvr_core.errors import BundleError
from uvr_core.serving.backend import OnlineStoreError
from uvr_core.serving.champions import Champions
from uvr_core.serving.guards import Measured, admit, read_message
from uvr_core.serving.messages import EventsRequest, Ranking, RankRequest, RequestError
from uvr_core.serving.metrics import Metrics
from uvr_core.serving.ranker import LiveRanker
from uvr_core.serving.store import NoSnapshotError

_SCHEMAS = "#/components/schemas/{model}"
_FAILURES = {
    401: "The token is missing or wrong",
    403: "A server without a token was called from another site",
    404: "No such country or domain is served",
    408: "The body came too slowly",
    413: "The body is too large",
    422: "The request is malformed",
    503: "Something that the answer needs is out of reach: try again",
}


class Failure(BaseModel):
    detail: str


class Acknowledgement(BaseModel):
    acknowledged: int


def create_app(champions: Champions, token: str | None) -> FastAPI:
    app = FastAPI(title="UVR", version=version("uvr"), summary="Ranks stores for a user, a place and a time.")
    store, metrics = champions.store, Metrics(champions)
    app.add_middleware(Measured, metrics=metrics)
    for error, status in ((RequestError, 422), (OnlineStoreError, 503), (BundleError, 503)):
        app.add_exception_handler(error, _answering(status))

    @app.post("/v1/rank", response_model=Ranking, **_documented(token, RankRequest))
    async def rank(http: Request) -> Response:
        """Ranks the candidates, or else the open stores that deliver to the address, best first."""
        admit(http, token)
        request = await read_message(http, RankRequest)
        ranker = _ranker_for(request, champions)
        # Ranking takes a few milliseconds of CPU, which a thread would only lengthen. Explaining takes more.
        ranking = await run_in_threadpool(ranker.answer, request) if request.explain else ranker.answer(request)
        metrics.degraded.labels(request.country).inc(ranking["degraded"])
        return _json(ranking)

    @app.post("/v1/events", **_documented(token, EventsRequest))
    async def events(http: Request) -> Acknowledgement:
        """Stores purchases and clicks, which the next request reflects. After any failure, send them all again."""
        admit(http, token)
        request = await read_message(http, EventsRequest)
        await _write(lambda: store.add(request.country, request.by_user(store.head(request.country).timezone)))
        metrics.events.labels(request.country).inc(len(request.events))
        return Acknowledgement(acknowledged=len(request.events))

    @app.delete("/v1/users/{country}/{user_id:path}", status_code=204, **_documented(token))
    async def delete_user(http: Request, country: str, user_id: str) -> None:
        """Erases the user's past, and keeps it out of every later snapshot."""
        admit(http, token)
        if not user_id.strip():
            raise RequestError("user_id: is empty")
        await _write(lambda: store.delete_user(country, user_id))

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """Answers while the process can."""
        return {"status": "ok"}

    @app.get("/readyz", responses={503: {"model": Failure}})
    async def readiness() -> dict[str, str]:
        """Ready once the champions are loaded and one has a snapshot. An outage of MLflow or the store is no bar."""
        if not champions.started.is_set():
            raise HTTPException(503, "the champions are loading")
        if not champions.servable:
            raise HTTPException(503, "no country has both a champion and a snapshot yet")
        return {"status": "ready"}

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    _, schemas = models_json_schema([(RankRequest, "validation"), (EventsRequest, "validation")], ref_template=_SCHEMAS)
    components = app.openapi()["components"]
    components["schemas"] |= schemas["$defs"]
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


def _ranker_for(request: RankRequest, champions: Champions) -> LiveRanker:
    key = request.country, request.domain
    collections = champions.for_collections(*key) if request.tag is not None else None
    if ranker := collections or champions.rankers.get(key):
        return ranker
    if key in champions.refused or not champions.up["mlflow"]:  # it may well exist
        raise HTTPException(503, f"the {request.domain} model of {request.country} is not loaded: see the server's log")
    served = ", ".join(map(" ".join, champions.servable)) or "nothing yet"
    raise HTTPException(404, f"no {request.domain} model of {request.country} is in service. It serves {served}.")


async def _write(change: Callable[[], None]) -> None:
    try:
        await run_in_threadpool(change)
    except NoSnapshotError as error:
        raise HTTPException(404, str(error)) from None


def _json(content: object, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


def _answering(status: int) -> Callable[[Request, Exception], Any]:
    async def answer(_: Request, error: Exception) -> Response:
        return _json({"detail": str(error)}, status)

    return answer


def _documented(token: str | None, body: type[BaseModel] | None = None) -> dict[str, Any]:
    """What FastAPI cannot see of a route that admits callers and reads its body by itself."""
    extra: dict[str, Any] = {"security": [{"token": []}]} if token else {}
    if body:
        schema = {"$ref": _SCHEMAS.format(model=body.__name__)}
        extra["requestBody"] = {"required": True, "content": {"application/json": {"schema": schema}}}
    responses = {status: {"model": Failure, "description": meaning} for status, meaning in _FAILURES.items()}
    return {"responses": responses, "openapi_extra": extra}

"""What the service answers, to good requests and to bad ones."""

import json
import re
from datetime import UTC, datetime, timedelta

import hypothesis
import pytest
import schemathesis
from click.testing import CliRunner
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from uvr_cli.main import main
from uvr_core.serving.guards import MAX_BODY_BYTES
from uvr_core.serving.messages import MAX_CANDIDATES, MAX_EVENTS
from uvr_core.stages.publish import publish


@pytest.fixture
def client(country, start):
    publish(country.days[0])
    return start(country.bundles["restaurant"])


@pytest.fixture
def rank(client, regular):
    def scores(**changes):
        answer = client.post("/v1/rank", json=regular | changes).raise_for_status().json()
        return {store["store_id"]: store["score"] for store in answer["stores"]}

    return scores


@pytest.fixture
def order(regular):
    own = {name: regular[name] for name in ("user_id", "lat", "lon")}
    return own | {"type": "purchase", "id": "o1", "store_id": "s", "time": regular["time"].replace("T18", "T12")}


def send(client, *events, country="FIN"):
    return client.post("/v1/events", json={"country": country, "events": events})


def test_a_tag_and_a_limit_narrow_the_answer(client, rank):
    everything = rank()
    tags = dict(client.champions.store.held["FIN"].market.catalogue.frame.select("store_id", "tags").rows())
    tag = tags[next(iter(everything))][0]
    tagged = {store for store in everything if tag in tags[store]}
    assert 0 < len(tagged) < len(everything)
    assert rank(tag=tag).keys() == rank(tag=tag, candidates=[*everything, "unknown"]).keys() == tagged
    assert list(rank(limit=3).items()) == list(everything.items())[:3]
    assert rank(limit=10**30) == everything
    assert rank(tag="no such tag") == rank(candidates=[]) == rank(lat=-60.0) == {}


def test_strangers_get_the_cold_start_prior(rank):
    assert rank(user_id="never seen") == rank(user_id=None) != rank()


def test_a_time_without_a_zone_is_local(rank, regular):
    assert rank() == rank(time=regular["time"] + "+03:00") != rank(time=regular["time"] + "Z")


def test_an_unknown_store_is_ranked_on_what_is_known_of_it(client, rank, order):
    scores = rank(candidates=["new", "newer"])
    assert scores["newer"] == pytest.approx(scores["new"], abs=1e-5)
    send(client, *(order | {"id": str(i), "store_id": "newer"} for i in range(3))).raise_for_status()
    scores = rank(candidates=["new", "newer"])
    assert scores["newer"] > scores["new"] + 0.01


def test_features_that_are_missing_or_unused_are_named(client, regular):
    answer = client.post("/v1/rank", json=regular | {"candidates": [{"store_id": "s", "delivery_prize": 2}]}).json()
    assert (answer["missing_features"], answer["ignored_features"]) == (["delivery_price"], ["delivery_prize"])


def test_explanations_add_up_to_the_score(client, regular, rank, monkeypatch):
    def explained():
        return client.post("/v1/rank", json=regular | {"explain": True}).json()["stores"]

    main_ones = explained()
    monkeypatch.setattr("uvr_core.serving.ranker.MAIN_CONTRIBUTIONS", 1000)
    rests = []
    for short, store in zip(main_ones, explained(), strict=True):
        assert short["contributions"] == sorted(store["contributions"], key=lambda c: -abs(c["contribution"]))[:5]
        rests.append(store["score"] - sum(part["contribution"] for part in store["contributions"]))
    assert rests == pytest.approx([rests[0]] * len(rank()), abs=1e-5)


def test_the_next_request_reflects_an_event_and_a_deletion(client, rank, order, regular):
    before = rank()
    last = list(before)[-1]
    assert send(client, order | {"store_id": last}).json() == {"acknowledged": 1}
    assert rank()[last] > before[last]
    assert client.delete(f"/v1/users/FIN/{regular['user_id']}").status_code == 204
    assert rank() == rank(user_id=None)


def test_a_purchase_in_a_session_implies_its_click(client, order):
    order |= {"user_id": "new", "session_started_at": order["time"].replace("T12", "T11")}
    tap = {name: order[name] for name in ("user_id", "store_id", "time", "session_started_at")}
    for event in (order, tap | {"type": "click", "id": "c1"}):
        send(client, event).raise_for_status()
        assert [stored.kind for stored in client.champions.store.view("FIN", "new").events] == ["click", "purchase"]


def test_any_user_id_can_be_deleted(client, order):
    for user in ("a/b ü?", "cli"):
        send(client, order | {"user_id": user}).raise_for_status()
    client.delete("/v1/users/FIN/a%2Fb%20%C3%BC%3F").raise_for_status()
    assert CliRunner().invoke(main, ["delete-user", "cli", "--country", "FIN"]).exit_code == 0
    assert not list(client.champions.store._backend.scan("FIN:live"))
    assert client.delete("/v1/users/SWE/cli").status_code == 404


def test_bad_requests_get_clear_answers(client, regular):
    for change, status, words in [
        ({"lat": 91}, 422, "lat: Input should be less than or equal to 90"),
        ({"lon": float("nan")}, 422, "lon: "),
        ({"lat": "60.1"}, 422, "lat: "),
        ({"lat": 0, "lon": 0}, 422, "missing place"),
        ({"time": "yesterday"}, 422, "time: "),
        ({"time": "0001-01-01T00:00:00+23:00"}, 422, "time: the year"),
        ({"country": "fin"}, 422, "country: "),
        ({"country": "SWE"}, 404, "It serves FIN restaurant"),
        ({"domain": "retail"}, 404, "no retail model of FIN"),
        ({"user_id": 7}, 422, "user_id: "),
        ({"user_id": "\ud800"}, 422, "Invalid JSON"),
        ({"candidates": ["a", {"store_id": "a "}]}, 422, "'a' more than once"),
        ({"candidates": [{"store_id": "a", "delivery_price": "free"}]}, 422, "delivery_price: "),
        ({"candidates": [{"store_id": "a", "delivery_price": float("inf")}]}, 422, "finite"),
        ({"candidates": list(map(str, range(MAX_CANDIDATES + 1)))}, 422, f"at most {MAX_CANDIDATES} items"),
        ({"limit": 0}, 422, "limit: "),
        ({"latitude": 1}, 422, "latitude: Extra inputs"),
        ({"tag": "x" * MAX_BODY_BYTES}, 413, "at most 2,097,152 bytes"),
    ]:
        answer = client.post("/v1/rank", content=json.dumps(regular | change))
        assert (answer.status_code, words in answer.json()["detail"]) == (status, True), (words, answer.text)
        assert str(regular["lat"]) not in answer.text
    for body in (b"", b"[]", b"\xff", b'{"candidates":' + b"[" * 100_000):
        assert client.post("/v1/rank", content=body).status_code == 422
    assert client.post("/v1/rank", content=(b" " * 2**20 for _ in range(3))).status_code == 413  # of no stated length


def test_the_largest_request_is_answered(rank):
    candidates = [{"store_id": str(i), "delivery_price": 1e300} for i in range(MAX_CANDIDATES)]
    assert len(rank(candidates=candidates)) == MAX_CANDIDATES


def test_a_bad_event_stores_none_of_its_batch(client, order):
    tomorrow = (datetime.now(UTC) + timedelta(1)).isoformat()
    for change in ({"time": tomorrow}, {"type": "view"}, {"lat": None}, {"basket_value": -1}, {"id": " "}):
        assert send(client, order, order | {"id": "o2"} | change).status_code == 422
    assert send(client, *[order] * (MAX_EVENTS + 1)).status_code == 422
    assert send(client, order, country="SWE").status_code == 404
    assert not client.champions.store.view("FIN", order["user_id"]).events


def test_a_token_guards_all_but_the_probes(client, country, start, regular):
    guarded = start(country.bundles["restaurant"], token="secret")
    for headers in (
        {},
        {"Authorization": "Bearer secre"},
        {"Authorization": "secret"},
        {"Authorization": b"Bearer \xe9"},
    ):
        for method, path in (("POST", "/v1/rank"), ("POST", "/v1/events"), ("DELETE", "/v1/users/FIN/u")):
            assert guarded.request(method, path, headers=headers).status_code == 401
    assert guarded.post("/v1/rank", json=regular, headers={"Authorization": "Bearer secret"}).status_code == 200
    assert {guarded.get(path).status_code for path in ("/healthz", "/readyz", "/metrics", "/docs")} == {200}


def test_without_a_token_other_sites_are_refused(client, regular):
    for headers, status in [
        ({"Origin": "https://example.com"}, 403),
        ({"Host": "example.com:8000"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
    ]:
        assert client.post("/v1/rank", json=regular, headers=headers).status_code == status


def test_metrics_count_requests_and_tell_ages(client, rank, country):
    rank()
    client.get("/no/such/page")
    client.delete("/v1/users/FIN/someone")
    text = client.get("/metrics").text
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if line.startswith("uvr_"))
    age = datetime.now(UTC) - datetime.fromisoformat(f"{country.days[0].logs.manifest.as_of}T00:00+03:00")
    assert samples['uvr_requests_total{route="/v1/rank",status="200"}'] == "1.0"
    for name in ('uvr_snapshot_age_seconds{country="FIN"}', 'uvr_model_age_seconds{country="FIN",domain="restaurant"}'):
        assert float(samples[name]) == pytest.approx(age.total_seconds(), abs=60)
    assert "someone" not in text
    assert "no/such" not in text


def test_schemathesis_finds_no_answer_outside_the_schema(country, start):
    publish(country.days[0])
    client = start(*country.bundles.values())
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    checks = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
    operations = [result.ok() for result in schema.include(path_regex="^/v1/").get_all_operations()]
    answered = set()
    for operation in operations:
        cases = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

        @hypothesis.settings(
            max_examples=60,
            deadline=None,
            derandomize=True,
            database=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(hypothesis.strategies.one_of(cases))
        def check(case):
            # A random country or year would stop nearly every request before the model and the store.
            for part in (case.body, case.path_parameters):
                if isinstance(part, dict) and isinstance(part.get("country"), str):
                    part["country"] = "FIN"
            body = case.body if isinstance(case.body, bytes) else json.dumps(case.body, default=repr)
            if isinstance(body, str):
                body = re.sub(r'"(?!0001|9999)\d{4}(-\d\d-\d\dT)', r'"2024\1', body)
            answer = client.request(case.method, case.formatted_path, content=body)
            case.validate_response(answer, checks=checks)
            answered.add((case.path, answer.status_code))

        check()
    assert {("/v1/rank", 200), ("/v1/rank", 422), ("/v1/events", 200), ("/v1/events", 422)} <= answered


def test_candidates_of_the_other_domain_come_last(client, regular, country):
    stores = country.days[0].logs.stores
    shops, kitchens = (stores.filter(domain=domain)["store_id"].unique().sort().to_list() for domain in (1, 0))
    answer = client.post("/v1/rank", json=regular | {"candidates": [*shops, "unknown", *kitchens]}).json()
    assert answer["other_domain"] == shops
    assert sorted(store["store_id"] for store in answer["stores"][-len(shops) :]) == shops

"""The workflows, run locally on a tiny country."""

import re
import shutil
from datetime import UTC, date, datetime
from pathlib import Path

import mlflow.pyfunc
import polars as pl
import pytest
import yaml

from tasks.fleet import RunFailed
from tests.registry.test_commands import uvr
from tests.registry.versions import damage
from uvr_core.registry.champion import Champion
from uvr_core.serving.store import OnlineStore
from uvr_core.stages import classifier, promote, publish, slates
from uvr_core.terms import DOMAINS
from workflows.daily import retrain_all, retrain_on_schedule


def configure(data, **settings):
    (data / "uvr.yaml").write_text(yaml.safe_dump(yaml.safe_load((data / "uvr.yaml").read_text()) | settings))


def retrain(data, *options, day=None, code=0):
    return uvr(
        "retrain", str(data), "--country", "FIN", *(["--as-of", f"2026-05-{day}"] if day else []), *options, code=code
    )


def champions(registry, country="FIN"):
    return [registry.version(country, domain, "champion") for domain in DOMAINS]


def runs(registry, experiment="uvr"):
    with registry.tracking.reach() as client:
        return client.search_runs([registry.tracking.experiment(experiment)], order_by=["start_time"])


def fail(*_):
    raise RuntimeError("a bug")


def test_a_run_is_recorded_once_and_its_model_loads(data, registry, tmp_path, monkeypatch):
    assert "passed as version 1, but this is a dry run" in retrain(data, "--dry-run")
    assert champions(registry) == [None, None]
    assert not (tmp_path / "home/online.db").exists()

    with monkeypatch.context() as patch:
        patch.setattr(classifier, "train", fail)  # the cache must serve
        output = retrain(data)
        assert output.count("Decision: promoted as version 1") == 2
        assert "mlflow ui --backend-store-uri sqlite:///" in output
        configure(data, operations={"keep_versions": 5})
        assert retrain(data).count("already promoted as version 1") == 2

    (run,) = runs(registry)
    assert run.info.status == "FINISHED"
    assert {"country": "FIN", "as_of": "2026-06-01", "outcome.retail": "promoted"}.items() <= run.data.tags.items()
    assert run.data.params["ranker.trees"] == "30"
    for scorer in ("benchmark", "production", "classifier", "ranker"):
        for kind in ("cs", "new", "rec", "all"):
            assert f"{run.data.metrics[f'mrr/retail/{scorer}/{kind}']:.3f} ±".removeprefix("0") in output
    with registry.tracking.reach() as client:
        assert [point.step for point in client.get_metric_history(run.info.run_id, "classifier/mrr_new")] == [1, 2]
        assert "report.html" in [file.path for file in client.list_artifacts(run.info.run_id)]
    assert not list((tmp_path / "home/work").rglob("*.parquet"))

    monkeypatch.setenv("MLFLOW_TRACKING_URI", registry.tracking.uri)
    order = pl.read_parquet(data / "FIN/orders.parquet").row(-1, named=True)
    request = {name: order[name] for name in ("user_id", "lat", "lon")} | {"time": "2026-06-01T12:00:00", "limit": 3}
    (answer,) = mlflow.pyfunc.load_model("models:/uvr-FIN-restaurant@champion").predict([request])
    assert len(answer["stores"]) == 3

    pl.read_parquet(data / "FIN/orders.parquet").slice(1).write_parquet(data / "FIN/orders.parquet")
    retrain(data)
    assert (champions(registry), len(runs(registry))) == ([2, 2], 2)


def test_days_of_promotion_block_rollback_and_backfill(data, registry):
    configure(data, domains=["restaurant"], operations={"alert_after_blocks": 2})
    gate = yaml.safe_load((data / "uvr.yaml").read_text())["gate"]
    assert "promoted as version 1" in retrain(data, day=26)
    assert "vs champion" in retrain(data, day=27)

    configure(data, gate={"min_trial_sessions": 10_000})
    output = retrain(data, day=28)
    assert "blocked as version 3" in output
    assert "ALERT" not in output
    # 22:00 UTC is the 29th in Helsinki.
    with pytest.raises(RunFailed, match="FIN restaurant has been blocked 2 days in a row"):
        retrain_on_schedule(datetime(2026, 5, 28, 22, tzinfo=UTC), str(data), ["FIN"], "")
    assert champions(registry) == [2, None]
    assert OnlineStore.open().head("FIN").as_of == date(2026, 5, 29)

    configure(data, gate=gate)
    assert "the champion, version 2, is newer" in retrain(data, day=26)
    uvr("rollback", "--country", "FIN")
    assert "version 1 is pinned" in retrain(data, day=30)
    uvr("rollback", "--country", "FIN", "--release")
    assert "promoted as version 5" in retrain(data, day=30)
    assert [run.data.tags["outcome.restaurant"] for run in runs(registry)] == [
        *("promoted", "promoted", "blocked", "blocked", "promoted")
    ]


def test_days_continue_each_other_until_a_rollback(data, registry, tmp_path, caplog):
    configure(data, domains=["restaurant"], full_training_days=7)
    retrain(data, day=24)
    retrain(data, day=25)
    shutil.rmtree(tmp_path / "home/work")
    assert "already promoted as version 2" in retrain(data, day=25)
    uvr("rollback", "--country", "FIN")
    retrain(data, day=26)
    pl.read_parquet(data / "FIN/orders.parquet").slice(1).write_parquet(data / "FIN/orders.parquet")
    assert "trains in full" not in caplog.text
    retrain(data, day=27)
    assert "FIN trains in full: no recent classifier has the same past orders" in caplog.text
    assert [(run.data.tags["full_training"], run.data.tags["checkpoints_reused"]) for run in runs(registry)] == [
        ("2026-05-23", "0 of 4"),
        ("2026-05-23", "4 of 5"),
        ("2026-05-26", "0 of 3"),
        ("2026-05-26", "0 of 4"),
    ]


def test_a_run_answers_to_the_champion_of_the_moment(data, registry, monkeypatch):
    configure(data, domains=["restaurant"])
    retrain(data, "--dry-run", day=27)
    evaluate, rivals = promote.evaluate, []

    def interrupted(extract, rankers, champions):
        if not rivals:
            Champion(registry, "FIN", "restaurant").promote(1, "meanwhile", force=False)
        rivals.append([bundle.manifest.as_of.day for bundle in champions.values()])
        return evaluate(extract, rankers, champions)

    with monkeypatch.context() as patch:
        patch.setattr(promote, "evaluate", interrupted)
        assert "promoted as version 2" in retrain(data, day=28)
    assert rivals == [[], [27]]

    damage(registry.versions("FIN", "restaurant")[2])
    assert "uvr-FIN-restaurant version 2: the bundle is damaged" in retrain(data, day=29, code=1)
    assert (champions(registry), runs(registry)[-1].info.status) == ([2, None], "FAILED")


def test_one_countrys_failure_stops_no_other(data, registry, monkeypatch, capsys):
    configure(data, domains=["restaurant"], countries={c: {"operations": {"slate_shards": 2}} for c in ("FIN", "LVA")})
    for country in ("EST", "GRC", "LTU", "LVA"):
        shutil.copytree(data / "FIN", data / country)
    pl.read_parquet(data / "EST/orders.parquet").drop("lat").write_parquet(data / "EST/orders.parquet")

    def failing_for(country, work):
        return lambda extract, *rest: (fail if extract.logs.manifest.country == country else work)(extract, *rest)

    monkeypatch.setattr(classifier, "train", failing_for("GRC", classifier.train))
    monkeypatch.setattr(publish, "publish", failing_for("LTU", publish.publish))
    whole, broken = slates.score_slates, failing_for("LVA", slates.score_slates)
    monkeypatch.setattr(slates, "score_slates", lambda *given: (broken if given[3] == 0 else whole)(*given))
    countries = ["EST", "GRC", "LTU", "LVA", "FIN"]
    with pytest.raises(RunFailed) as failure:
        retrain_all(data=str(data), countries=countries)

    assert re.search(r"EST failed in extract: .*orders\.parquet.*lat", failure.value.message, re.DOTALL)
    assert "GRC failed in train_classifier: RuntimeError: a bug" in failure.value.message
    assert "LTU failed in publish: RuntimeError: a bug" in failure.value.message
    assert "LVA failed in score_slates-0: RuntimeError: a bug" in failure.value.message
    assert "4 failed, 1 promoted" in capsys.readouterr().out
    assert [champions(registry, country)[0] for country in countries] == [None, None, 1, None, 1]
    assert set(OnlineStore.open().heads()) == {"GRC", "LVA", "FIN"}
    (fleet,) = runs(registry, "uvr-fleet")
    assert "a bug" in Path(fleet.info.artifact_uri.removeprefix("file://"), "overview.html").read_text()


@pytest.mark.parametrize(
    ("table", "column", "complaint"),
    [("orders", "ordered_at", "orders: "), ("slates", "session_id", "purchases in slates: ")],
)
def test_a_schedule_refuses_a_half_delivered_day(data, registry, table, column, complaint):
    noon = datetime(2026, 5, 31, 9, tzinfo=UTC)
    late = pl.read_parquet(data / "FIN/sessions.parquet").filter(pl.col("started_at").dt.epoch("s") > noon.timestamp())
    rows = pl.read_parquet(data / f"FIN/{table}.parquet")
    lost = (
        pl.col(column).is_in(late[column].to_list())
        if table == "slates"
        else pl.col(column).dt.epoch("s") > noon.timestamp()
    )
    rows.filter(~lost).write_parquet(data / f"FIN/{table}.parquet")
    with pytest.raises(RunFailed, match=f"Sunday 2026-05-31 look stale or half-delivered .*{complaint}"):
        retrain_on_schedule(datetime(2026, 6, 1, 1, tzinfo=UTC), str(data), ["FIN"], "")
    assert OnlineStore.open().heads() == {}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [({"countries": ["../x"]}, "not a country code"), ({"countries": []}, "empty"), ({"as_of": "31.5."}, "a date")],
)
def test_bad_inputs_are_refused_before_any_work(inputs, message, tmp_path, monkeypatch):
    monkeypatch.setenv("UVR_HOME", str(tmp_path))
    with pytest.raises(RunFailed, match=message):
        retrain_all(data=str(tmp_path), **inputs)
    assert not list(tmp_path.iterdir())

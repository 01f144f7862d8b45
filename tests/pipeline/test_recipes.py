import shutil
from datetime import date, timedelta

import polars as pl
import pytest

from tests.pipeline.country import QUICK, extracted, orders_only, read_tables, trained, write_tables
from uvr_core.data.sessions import between, purchase_sessions
from uvr_core.errors import BundleError, DataError
from uvr_core.registry.bundle import Bundle
from uvr_core.stages.evaluate import evaluate
from uvr_core.stages.slates import read_rows
from uvr_core.terms import NEW

SMALL = {
    "classifier": {"epochs": 1, "layers": 1},
    "ranker": {"trees": 3, "depth": 3},
    "windows": {"max_holdout_days": 2, "train_days": 4, "max_train_days": 4},
}


@pytest.fixture(scope="module")
def paper(tiny, tmp_path_factory):
    return trained(tiny, tmp_path_factory.mktemp("paper"), SMALL | {"recipe": "paper"})


def test_the_paper_trains_on_impressed_stores_and_validates_on_whole_slates(paper):
    logs, windows = paper.extract.logs, paper.extract.windows
    assert paper.extract.classifier_cutoffs == [windows.validation_start]
    for kind, day in (("train", windows.train_start), ("validation", windows.validation_start)):
        sessions = between(purchase_sessions(logs), day, day + timedelta(1)).filter(domain=0)["session"].implode()
        slates = logs.slates(day).filter(pl.col("session").is_in(sessions))
        rows = read_rows(paper.slates, "restaurant", kind).filter(pl.col("session").is_in(sessions))
        assert len(rows) == (slates["impressed"].sum() if kind == "train" else len(slates))
        assert rows["purchased"].sum() == len(sessions[0])


def test_an_evaluation_has_the_twelve_mrrs_of_each_domain(paper):
    for domain in evaluate(paper.extract, paper.rankers, {}).domains:
        assert list(domain.mrr) == ["benchmark", "production", "classifier", "ranker"]
        for by_segment in domain.mrr.values():
            assert list(by_segment) == ["cs", "new", "rec", "all", "untried"]
            assert by_segment["all"].sessions == sum(by_segment[kind].sessions for kind in ("cs", "new", "rec"))
            assert by_segment["untried"].mrr >= by_segment["new"].mrr


@pytest.mark.parametrize("damaged", ["ranker.cbm", "manifest.json"])
def test_a_damaged_bundle_is_refused(paper, tmp_path, damaged):
    folder = shutil.copytree(paper.bundles["retail"].folder, tmp_path / "bundle")
    (folder / damaged).write_bytes((folder / damaged).read_bytes().replace(b"distance_km", b"distance_mi"))
    with pytest.raises(BundleError, match=damaged):
        Bundle.open(folder)


def test_v1_ranks_restaurants_alone_with_pair_logit(tiny, tmp_path):
    run = trained(tiny, tmp_path, SMALL | {"recipe": "paper-v1", "ranker": SMALL["ranker"] | {"max_pairs": 5}})
    assert list(run.bundles) == ["restaurant"]
    assert evaluate(run.extract, run.rankers, {}).domains[0].mrr["ranker"]["all"].mrr > 0.4


def test_orders_alone_in_one_domain_train_and_count_purchases_outside_their_slate(tiny, tmp_path):
    tables = orders_only(read_tables(tiny))
    stores = tables["stores"].filter(domain="retail")
    orders = tables["orders"].join(stores, on="store_id", how="semi")
    # The busiest store no longer delivers anywhere, so each of its orders is outside its slate.
    busiest = pl.col("store_id") == orders["store_id"].mode().min()
    stores = stores.with_columns(delivery_radius_km=pl.when(busiest).then(0.001).otherwise(99.0), opening_hours=None)
    run = trained(write_tables(tmp_path / "data", {"stores": stores, "orders": orders}), tmp_path)
    [retail] = evaluate(run.extract, run.rankers, {}).domains
    tested = orders.filter(
        pl.col("ordered_at").dt.epoch() >= run.extract.logs.clock.midnight(run.extract.windows.test_start)
    )
    assert "production" not in retail.mrr
    assert retail.outside_slate == len(tested.filter(busiest)) > 0
    assert retail.mrr["ranker"]["all"].sessions == len(tested) - retail.outside_slate


def test_a_large_country_splits_28_1_1(tiny, tmp_path):
    windows = extracted(tiny, tmp_path, {"windows": {"holdout_trials": 1, "train_trials": 1}}).windows
    assert (windows.train_start, windows.validation_start, windows.test_start, windows.end) == (
        date(2026, 5, 2),
        date(2026, 5, 30),
        date(2026, 5, 31),
        date(2026, 6, 1),
    )


def test_a_small_countrys_test_window_widens_just_until_each_domain_has_its_trials(tiny, tmp_path):
    extract = extracted(tiny, tmp_path, {"windows": {"holdout_trials": 80}})
    trials, windows = purchase_sessions(extract.logs).filter(type=NEW), extract.windows

    def fewest(start):
        return between(trials, start, windows.end)["domain"].value_counts()["count"].min()

    assert fewest(windows.test_start) >= 80 > fewest(windows.test_start + timedelta(1))


def test_too_few_days_are_refused_before_training(tiny, tmp_path):
    first = read_tables(tiny)["sessions"]["started_at"].min().date()
    with pytest.raises(DataError, match="no purchase sessions to train on"):
        extracted(tiny, tmp_path, QUICK, as_of=first + timedelta(2))


def test_a_pilot_domain_does_not_widen_the_others_windows(tiny, tmp_path):
    tables = orders_only(read_tables(tiny))
    is_retail = pl.col("store_id").is_in(tables["stores"].filter(domain="retail")["store_id"].implode())
    alone = tables["orders"].filter(~is_retail)
    pilot = pl.concat([alone, tables["orders"].filter(is_retail).tail(20)])
    starts = [
        extracted(
            write_tables(tmp_path / name, tables | {"orders": orders}),
            tmp_path / f"{name}-extract",
            {"windows": {"holdout_trials": 50}},
        )
        for name, orders in (("alone", alone), ("pilot", pilot))
    ]
    assert starts[0].windows.test_start == starts[1].windows.test_start > date(2026, 5, 25)


def test_an_as_of_long_after_the_last_order_is_refused(tiny, tmp_path):
    with pytest.raises(DataError, match=r"no purchase sessions to test on.*to 2026-05-31"):
        extracted(tiny, tmp_path, as_of=date(2026, 6, 20))


def test_short_logs_leave_the_first_classifier_orders_to_learn_from(tiny, tmp_path):
    data = write_tables(tmp_path / "data", orders_only(read_tables(tiny)))
    extract = extracted(data, tmp_path / "extract", as_of=date(2026, 4, 12))
    cutoff = extract.logs.clock.midnight(extract.classifier_cutoffs[0])
    assert (extract.logs.orders["time"] < cutoff).mean() > 0.15

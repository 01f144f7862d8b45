"""A day continues an earlier day's classifier only where it would have trained the same checkpoints itself."""

import shutil
from datetime import date, timedelta

import polars as pl
import pytest

from tests.pipeline.country import QUICK, orders_only, read_tables, write_tables
from uvr_core.classifier.checkpoint import checkpoint_folder, load_checkpoint
from uvr_core.config import resolve_config
from uvr_core.registry.key import RunKey
from uvr_core.stages import classifier
from uvr_core.stages.extract import extract
from uvr_core.stages.lineage import checkpoint_keys, read_lineage

FULL = date(2026, 5, 23)  # FIN's day in the week
WARM = QUICK | {"full_training_days": 7, "windows": QUICK["windows"] | {"holdout_trials": 0}}


@pytest.fixture(scope="module")
def tables(tiny):
    return orders_only(read_tables(tiny))


@pytest.fixture(scope="module")
def day(tables, tmp_path_factory):
    """Extracts the day that lies so many after the full training."""

    def extracted(after, tables=tables, distrusted=(), **settings):
        folder = tmp_path_factory.mktemp("day")
        data, config = write_tables(folder / "data", tables), resolve_config(WARM | settings, "FIN")
        return extract(str(data), "FIN", FULL + timedelta(after), config, folder / "extract", distrusted)

    return extracted


def trained(extract, parent=None):
    classifier.train(extract, out := extract.folder.with_name("classifier"), None, parent)
    return out


def weights(folder):
    models = {path.name: load_checkpoint(path) for path in folder.glob("checkpoint-*")}
    return {name: [tensor.tolist() for tensor in model.state_dict().values()] for name, model in models.items()}


@pytest.fixture(scope="module")
def yesterday(day):
    return trained(day(1))


def test_a_week_adds_a_checkpoint_a_day_and_then_starts_afresh(day):
    days = [day(after) for after in (0, 1, 6, 7)]
    assert [(each.schedule.full_training - FULL).days for each in days] == [0, 0, 0, 7]
    full, next_day, last, afresh = map(checkpoint_keys, days)
    assert (next_day[:-1], last[:-6]) == (full, full)
    assert not set(afresh) & set(last)
    for each in days:
        assert each.classifier_cutoffs[0] <= each.windows.train_start
        assert each.classifier_cutoffs[-1] == each.windows.test_start


def test_the_model_is_the_same_with_a_parent_without_one_and_with_a_damaged_one(day, yesterday, tmp_path):
    damaged = shutil.copytree(yesterday, tmp_path / "damaged")
    (checkpoint_folder(damaged, 2) / "weights.npz").write_bytes(b"PK")
    runs = [trained(day(2), parent) for parent in (yesterday, None, damaged)]
    assert [read_lineage(run).reused for run in runs] == [4, 0, 2]
    assert weights(runs[0]) == weights(runs[1]) == weights(runs[2])
    assert (runs[0] / "curves.json").read_text() == (runs[1] / "curves.json").read_text()


def test_a_backfill_takes_nothing_that_postdates_it(day, yesterday):
    backfill = trained(day(0), yesterday)
    assert read_lineage(backfill).reused == 3
    assert weights(backfill) == weights(trained(day(0)))


def test_new_stores_and_users_keep_the_parent_and_grow_its_vocabulary(day, tables, yesterday):
    last_order = tables["orders"].filter(pl.col("ordered_at").dt.date() == FULL).head(1)
    first_ids = {"store_id": pl.lit("a new store"), "user_id": pl.lit("a new user"), "order_id": pl.lit("new")}
    store = tables["stores"].filter(store_id=last_order["store_id"][0]).with_columns(store_id=first_ids["store_id"])
    grown = {
        "stores": pl.concat([tables["stores"], store]),
        "orders": pl.concat([tables["orders"], last_order.with_columns(**first_ids)]),
    }
    run = trained(day(2, grown), yesterday)
    assert read_lineage(run).reused == 4
    knows = ["a new store" in load_checkpoint(checkpoint_folder(run, k)).vocabularies.store.ids for k in (3, 4)]
    assert knows == [False, True]


def test_corrections_and_classifier_settings_end_the_reuse_where_they_begin(day, tables, yesterday):
    def shared(**changes):
        return len(set(checkpoint_keys(day(2, **changes))) & set(read_lineage(yesterday).keys))

    def without_an_order_of(when):
        lost = tables["orders"].filter(pl.col("ordered_at").dt.date() == when)["order_id"][0]
        return tables | {"orders": tables["orders"].filter(pl.col("order_id") != lost)}

    assert shared(ranker={"trial_weight": 5}) == 4
    assert shared(tables=without_an_order_of(FULL - timedelta(1))) == 3
    assert shared(tables=without_an_order_of(date(2026, 4, 1))) == 0
    assert shared(tables=tables | {"stores": tables["stores"].with_columns(pl.col("lat") + 0.001)}) == 0
    assert shared(classifier=WARM["classifier"] | {"dropout": 0.2}) == shared(seed=1) == 0


def test_the_day_after_a_rolled_back_one_trains_in_full(day, yesterday):
    bad = [FULL + timedelta(1)]
    itself, after, later = (day(number, distrusted=bad) for number in (1, 2, 3))
    assert RunKey.of(itself) == RunKey.of(day(1))  # or a rerun would put its twin live
    assert after.schedule.full_training == later.schedule.full_training == after.windows.end
    assert not set(checkpoint_keys(later)) & set(read_lineage(yesterday).keys)
    assert RunKey.of(later) != RunKey.of(day(3))
    assert day(3, distrusted=None).schedule.full_training == later.windows.end


def test_a_young_country_and_the_papers_recipe_always_train_in_full(day, tables):
    young = tables | {"orders": tables["orders"].filter(pl.col("ordered_at").dt.date() > FULL - timedelta(10))}
    for each in (day(5, young), day(5, walk_forward_slices=0)):
        assert each.schedule.full_training == each.windows.end

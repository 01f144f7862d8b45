"""`uvr check`."""

from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from tests.data.country import changed, country, write
from uvr_cli.main import main

ROOT = Path(__file__).parents[2]


def check(data, *options, code="FIN"):
    result = CliRunner().invoke(
        main, ["check", str(data), "--country", code, *map(str, options)], catch_exceptions=False
    )
    return result.exit_code, " ".join(result.output.split())


def test_it_says_what_training_will_do(tmp_path):
    tables = country(slates=False)
    tables["orders"] = changed(tables["orders"], 119, lat=None, coupon="A")
    status, output = check(write(tmp_path, tables), "--set-aside", tmp_path / "bad.parquet")
    assert status == 0
    for fact in (
        "FIN as of 2024-01-31 (Europe/Helsinki), orders only",
        "orders 119 2024-01-01 2024-01-30",
        "Ignored columns orders: coupon",
        "FIN/orders.parquet row 120: order_id='1119'",
        "restaurant test 2024-01-24 2024-01-30 0 14 0",
        "The gate will block restaurant",
    ):
        assert fact in output
    assert pl.read_parquet(tmp_path / "bad.parquet")["row"].to_list() == [120]


def test_it_fails_when_training_would_refuse(tmp_path):
    tables = country(slates=False)
    status, output = check(write(tmp_path, tables), "--as-of", "2024-01-02")
    assert status == 1 and "supply more days" in output
    status, output = check(write(tmp_path, tables | {"orders": tables["orders"].drop("lat")}))
    assert status == 1 and "FIN/orders.parquet has no column lat" in output


def test_the_examples_are_clean():
    status, output = check(ROOT / "examples")
    assert status == 0 and "logged slates" in output and "Notices" not in output


@pytest.mark.parametrize(("code", "orders"), [("OMN", "16,402"), ("USA", "30,263")])
def test_real_orders_are_all_kept(code, orders):
    real = ROOT.parent / "shared" / "real"
    if not real.exists():
        pytest.skip("the real datasets are not distributed with UVR")
    status, output = check(real, code=code)
    assert status == 0 and f"orders {orders}" in output

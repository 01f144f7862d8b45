"""`uvr import dhrd`, on files written here in the dataset's layout."""

import pytest
from click.testing import CliRunner

from uvr_cli.main import main
from uvr_core.config import load_config
from uvr_core.data.dhrd import geohash_centre
from uvr_core.data.extract import extract_logs

VENDORS = ",vendor_id,chain_id,geohash,primary_cuisine\n0,007,c1,w21z7,chinese\n1,1e5,,w21zd,\n"
ORDERS = """,customer_id,geohash,order_id,vendor_id,product_id,day_of_week,order_time,order_day
0,a1,w21z7,0,007,p1,0,16:00:16,11 days
1,a1,w21z7,0,007,p2,0,16:00:16,11 days
2,b2,w21zd,1,1e5,p3,3,09:30:00,0 days
"""


def run(tmp_path, **files):
    folder = tmp_path / "dhrd" / "data_sg"
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / f"{name}_sg.txt").write_text(text)
    return CliRunner().invoke(main, ["import", "dhrd", str(folder.parent), str(tmp_path / "data")])


def test_product_rows_become_orders_on_the_right_weekday(tmp_path):
    assert "2 orders from 3 product rows" in run(tmp_path, orders=ORDERS, vendors=VENDORS).output
    data = str(tmp_path / "data")
    logs = extract_logs(data, "SGP", None, load_config(data, "SGP"), tmp_path / "extract")
    wednesday, sunday = 2 * 1440 + 9 * 60 + 30, 6 * 1440 + 16 * 60
    assert logs.orders.select("order_id", "store", "minute_of_week").rows() == [("1", 1, wednesday), ("0", 0, sunday)]
    assert logs.stores.select("store_id", "tags").rows() == [("007", ["chinese"]), ("1e5", [])]
    assert logs.orders.select("lat", "lon").row(1) == pytest.approx((1.29, 103.85), abs=0.03)
    assert "is not empty" in run(tmp_path).output


def test_a_geohash_gives_the_centre_of_its_cell():
    assert geohash_centre("ezs42") == pytest.approx((42.605, -5.603), abs=0.001)
    assert geohash_centre("s") == (22.5, 22.5)
    assert geohash_centre("oil") is None


def test_other_files_are_refused_by_name(tmp_path):
    assert "holds none of orders_se.txt" in run(tmp_path).output
    assert "must hold one vendors_sg.txt" in run(tmp_path, orders=ORDERS).output
    assert "has no column order_day" in run(tmp_path, orders=ORDERS.replace("order_day", "d"), vendors=VENDORS).output
    assert not (tmp_path / "data").exists()

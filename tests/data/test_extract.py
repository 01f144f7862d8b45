"""The extract of clean logs: its format, its cut and its digest."""

from datetime import date, datetime, timedelta
from uuid import uuid4

import fsspec
import polars as pl
import pytest
from h3.api.basic_int import latlng_to_cell
from polars.testing import assert_frame_equal

from tests.data.country import START, all_slates, changed, country, extract, noticed, refusal, with_copy, write
from uvr_core.clock import MINUTE, SECOND
from uvr_core.config import resolve_config
from uvr_core.data.extract import extract_logs
from uvr_core.errors import DataError

CUT = date(2024, 1, 21)
MIDNIGHT = START.replace(day=21, hour=0)
CONFIG = resolve_config({}, "FIN")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return extract(tmp_path_factory.mktemp("clean"), country())


def test_the_first_session_by_hand(clean):
    began = int(START.timestamp()) * SECOND
    place = {"lat": 60.1834, "lon": 24.9517, "cell": latlng_to_cell(60.1834, 24.9517, 8), "week": 1, "user": 0}
    session = {"session_id": "5000", "domain": 0, "tag": None, "purchased": 0, "time": began, "minute_of_week": 180}
    order = {"order_id": "1000", "store": 0, "basket_value": 10.25, "time": began + 2 * MINUTE, "minute_of_week": 182}
    assert clean.sessions.row(0, named=True) == session | place
    assert clean.orders.row(0, named=True) == order | place
    assert clean.users["user_id"][0] == "9007199254740993"
    assert clean.slates(START.date()).head(3).drop("delivery_price").rows() == [
        (0, 0, 2.0, True, True, None, True),
        (0, 2, 3.0, False, False, None, False),
        (0, 4, 1.0, True, False, None, False),
    ]
    assert clean.clicks.row(0) == (0, 0, began)
    assert clean.funnel.filter(day=START.toordinal()).drop("day").rows() == [
        *((store, 1, 1, 1) for store in range(4)),
        *((store, 1, 0, 0) for store in range(4, 8)),
    ]


def test_the_manifest(clean):
    manifest = clean.manifest
    assert manifest.as_of == date(2024, 1, 31)
    assert manifest.rows == {"users": 7, "stores": 40, "orders": 120, "sessions": 120, "slates": 360}
    assert (manifest.store_columns, manifest.slate_columns) == (["price_level"], ["delivery_price"])
    assert manifest.has_slates and not manifest.has_dated_stores and not manifest.notices


def test_the_digest_is_the_same_on_every_machine(clean):
    assert clean.manifest.digest == "dd099fd9f46f7d594f31b5699bebe62e127ce91bf47a19b628e4d5080fd4bb52"


@pytest.mark.parametrize(
    ("table", "values"),
    [
        ("stores", {"tags": ["Sushi"]}),
        ("stores", {"closed_at": START}),
        ("orders", {"basket_value": None}),
        ("orders", {"store_id": "102"}),
        ("sessions", {"tag": "Pizza"}),
        ("slates", {"clicked": True}),
        ("slates", {"store_id": "106"}),
    ],
)
def test_one_changed_value_changes_the_digest(tmp_path, clean, table, values):
    tables = country()
    tables[table] = changed(tables[table], 0, **values)
    assert extract(tmp_path, tables).manifest.digest != clean.manifest.digest


def test_rows_from_as_of_on_change_nothing(tmp_path):
    tables = country()
    tables["stores"] = changed(tables["stores"], 0, valid_from=START)
    early = tables | {
        "orders": tables["orders"][:80],
        "sessions": tables["sessions"][:80],
        "slates": tables["slates"][:240],
    }
    late = range(80, 120)
    tables["orders"] = changed(changed(tables["orders"], late, user_id="0", lat=None), 80, ordered_at=MIDNIGHT)
    tables["orders"] = with_copy(tables["orders"], 119, order_id="1000", lat=60.2)
    tables["sessions"] = changed(tables["sessions"], late, user_id="0", domain="neither")
    tables["slates"] = changed(tables["slates"], range(240, 360), store_id="unknown", clicked=None)
    tables["stores"] = with_copy(tables["stores"], 0, valid_from=MIDNIGHT, domain="retail")

    without, within = extract(tmp_path, early, CUT), extract(tmp_path, tables, CUT)
    assert within.manifest.model_copy(update={"notices": []}) == without.manifest
    assert noticed(within, "orders", "at or after as_of") == 41
    for name in ("users", "stores", "orders", "sessions", "clicks", "funnel"):
        assert_frame_equal(getattr(within, name), getattr(without, name))
    assert_frame_equal(all_slates(within), all_slates(without))


def test_later_openings_and_closings_are_kept_but_not_digested(tmp_path, clean):
    tables, later = country(), START + timedelta(60)
    tables["stores"] = with_copy(changed(tables["stores"], 3, closed_at=later), 0, store_id="0", opened_at=later)
    logs = extract(tmp_path, tables)
    assert logs.stores["store_id"][0] == "0" and logs.stores["closed_at"].count() == 1
    assert logs.manifest.digest == clean.manifest.digest


def test_as_of_is_never_later_than_today(tmp_path):
    tables, today = country(slates=False), CONFIG.clock.today()
    assert "later than today" in refusal(tmp_path, tables, today + timedelta(2))
    tables["orders"] = changed(tables["orders"], 0, ordered_at=datetime.now(START.tzinfo))
    assert today <= extract(tmp_path, tables).manifest.as_of <= CONFIG.clock.today()


def test_small_chunks_and_blocks_give_the_same_tables(tmp_path, clean, monkeypatch):
    monkeypatch.setattr("uvr_core.data.formats.CHUNK_ROWS", 100)
    monkeypatch.setattr("uvr_core.data.reader.CHUNK_ROWS", 100)
    monkeypatch.setattr("uvr_core.data.slates.BLOCK_SESSIONS", 50)
    tables = country()
    slates = tables.pop("slates").sample(fraction=1, shuffle=True, seed=0)
    logs = extract(tmp_path, tables | {"slates/a": slates[:150], "slates/b.csv": slates[150:].write_csv()})
    assert_frame_equal(all_slates(logs), all_slates(clean))
    for name in ("sessions", "clicks", "funnel"):
        assert_frame_equal(getattr(logs, name), getattr(clean, name))


def test_several_purchases_keep_the_best_ranked_and_none_still_counts(tmp_path):
    tables = country()
    tables["slates"] = changed(changed(tables["slates"], [0, 2, 6], purchased=True), 4, purchased=False)
    tables["slates"] = changed(tables["slates"], [6, 7, 8], production_rank=None)
    logs = extract(tmp_path, tables)
    assert logs.sessions["purchased"][:3].to_list() == [4, -1, 2]
    assert all_slates(logs).filter(session=0)["purchased"].all()
    assert logs.funnel.filter(day=START.toordinal(), store=1).row(0)[2:] == (1, 1, 0)
    assert 1 in logs.clicks[:5]["store"]
    assert noticed(logs, "slates", "further purchases") == 3


def test_orders_without_ids_get_them_from_their_content(tmp_path):
    tables = country(slates=False)
    orders = tables["orders"].drop("order_id")
    whole = extract(tmp_path, tables | {"orders": orders}).orders["order_id"]
    part = extract(tmp_path, tables | {"orders": orders[10:].reverse()}).orders["order_id"]
    assert whole.n_unique() == 120 and whole[10:].equals(part)


def test_ids_are_opaque(tmp_path):
    tables = country(slates=False)
    orders = changed(changed(tables.pop("orders"), 0, user_id="007"), 1, user_id="7")
    users = extract(tmp_path, tables | {"orders.csv": orders.write_csv()}).users["user_id"]
    assert users[:2].to_list() == ["007", "7"]


def test_an_object_store_gives_the_same_extract(tmp_path, clean):
    tables, uri = country(), f"memory://{uuid4().hex}"
    tables["orders/day=1/part.csv"] = tables.pop("orders").write_csv()
    fsspec.filesystem("memory").put(str(write(tmp_path, tables)), uri, recursive=True)
    assert extract_logs(uri, "FIN", None, CONFIG, tmp_path / "out").manifest.digest == clean.manifest.digest


@pytest.mark.parametrize("scheme", ["memory", "unheard-of"])
def test_errors_hold_no_credentials(tmp_path, scheme):
    with pytest.raises(DataError, match="bucket/FIN") as caught:
        extract_logs(f"{scheme}://KEY:SEC/RET@bucket?token=TOKEN", "FIN", None, CONFIG, tmp_path)
    assert not any(secret in str(caught.value) for secret in ("KEY", "SEC", "RET", "TOKEN"))


def test_an_extract_replaces_only_an_extract(tmp_path):
    data = write(tmp_path, country())
    with pytest.raises(DataError, match="Choose another folder"):
        extract_logs(str(data), "FIN", None, CONFIG, data / "FIN")
    extract_logs(str(data), "FIN", None, CONFIG, tmp_path / "out")
    assert len(all_slates(extract_logs(str(data), "FIN", CUT, CONFIG, tmp_path / "out"))) == 240


def test_named_columns_become_features(tmp_path):
    tables = country()
    tables["stores"] = tables["stores"].with_columns(Seats=12, rating=4.5, notes=pl.lit("none"))
    tables["slates"] = tables["slates"].with_columns(eta=30)
    logs = extract(tmp_path, tables, store_features=["Seats"], static_store_columns=["Seats"], slate_features=["eta"])
    assert logs.manifest.store_columns == ["price_level", "Seats"] and logs.stores["Seats"].dtype == pl.Float64
    assert logs.manifest.slate_columns == ["delivery_price", "eta"] and all_slates(logs)["eta"].dtype == pl.Float32
    assert logs.manifest.ignored_columns == {"stores": ["notes"]}
    assert noticed(logs, "stores", "rating is unused") and "rating" not in logs.stores.columns


def test_every_misnamed_feature_is_refused_at_once(tmp_path):
    tables = country()
    tables["stores"] = tables["stores"].with_columns(seats=12, chain=pl.lit("Alpha"))
    tables["slates"] = tables["slates"].with_columns(carousel=pl.lit("top"))
    message = refusal(
        tmp_path,
        tables,
        store_features=["seats", "chain", "name"],
        static_store_columns=["absent"],
        slate_features=["production_rank", "purchased", "eta", "carousel"],
    )
    for problem in (
        "has no valid_from, so seats",
        "chain is not numeric",
        "names name, which is not numeric",
        "no column absent, which `static_store_columns` names",
        "names production_rank, which is known only once",
        "names purchased, which is known only once",
        "no column eta",
        "carousel is not numeric",
    ):
        assert problem in message

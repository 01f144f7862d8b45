"""Each fault of real logs has one outcome, and no row goes uncounted."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tests.data.country import START, all_slates, changed, country, extract, noticed, refusal, with_copy
from uvr_core.clock import MINUTE, SECOND

ORDERED = pl.col("ordered_at")
SWAP = {"lat": 24.9517, "lon": 60.1834}


def with_orders(tmp_path, change, **settings):
    tables = country(slates=False)
    return extract(tmp_path, tables | {"orders": change(tables["orders"])}, **settings)


@pytest.mark.parametrize("dropped", [[], ["order_id"]])
def test_a_repeated_delivery_is_no_reorder_and_no_bad_row(tmp_path, dropped):
    logs = with_orders(tmp_path, lambda orders: pl.concat([orders, orders]).drop(dropped))
    assert len(logs.orders) == noticed(logs, "orders", "repeats") == 120


def test_the_earliest_row_of_an_order_id_is_kept(tmp_path):
    later = ORDERED + timedelta(seconds=30)
    logs = with_orders(tmp_path, lambda o: with_copy(with_copy(o, 0, ordered_at=later), 5, order_id="1000").reverse())
    assert logs.orders.filter(order_id="1000")["time"].to_list() == [START.timestamp() * SECOND + 2 * MINUTE]
    assert noticed(logs, "orders", "repeats") == noticed(logs, "orders", "order_id is reused") == 1


def test_two_orders_in_one_second_are_both_kept_in_the_order_of_their_ids(tmp_path):
    logs = with_orders(tmp_path, lambda orders: with_copy(orders, 0, order_id="0999"))
    assert logs.orders["order_id"][:2].to_list() == ["0999", "1000"]


@pytest.mark.parametrize(("link", "minutes", "moved"), [(True, 30, True), (False, 3, True), (False, 30, False)])
def test_an_order_stamped_before_its_session_moves_to_its_start(tmp_path, link, minutes, moved):
    tables = country()
    orders = changed(tables["orders"], 1, ordered_at=ORDERED - timedelta(minutes=2 + minutes))
    logs = extract(tmp_path, tables | {"orders": orders if link else orders.drop("session_id")})
    assert logs.sessions["time"][1] - logs.orders["time"][1] == (0 if moved else minutes * MINUTE)
    assert noticed(logs, "orders", "stamped before") == moved


def test_an_earlier_order_with_its_own_session_stays_a_past_order(tmp_path):
    tables, gap = country(), timedelta(minutes=3)
    tables["sessions"] = with_copy(tables["sessions"], 0, session_id="again", started_at=START + gap)
    tables["slates"] = with_copy(tables["slates"], 1, session_id="again")
    logs = extract(tmp_path, tables)
    assert logs.orders["time"][0] < logs.sessions["time"][1]


def test_a_purchase_implies_a_click_and_an_impression(tmp_path):
    tables = country()
    logs = extract(tmp_path, tables | {"slates": changed(tables["slates"], 1, impressed=False, clicked=False)})
    assert all_slates(logs).select("impressed", "clicked").row(0) == (True, True)
    assert noticed(logs, "slates", "filled in") == 1


def test_a_purchase_outside_its_slate_is_never_added(tmp_path):
    tables = country()
    logs = extract(tmp_path, tables | {"slates": tables["slates"].filter(pl.int_range(pl.len()) != 1)})
    assert all_slates(logs).filter(session=0)["store"].to_list() == [2, 4]
    assert logs.sessions["purchased"][0] == -1 and logs.orders["store"][0] == 0
    assert noticed(logs, "orders", "outside their session's slate") == 1


def test_a_store_shown_twice_is_merged(tmp_path):
    tables = country()
    logs = extract(tmp_path, tables | {"slates": with_copy(tables["slates"], 0, production_rank=9, clicked=True)})
    assert all_slates(logs).filter(session=0, store=4).select("production_rank", "clicked").rows() == [(1, True)]


def test_sessions_without_slates_are_counted_and_their_day_opens(tmp_path):
    tables = country()
    logs = extract(tmp_path, tables | {"slates": tables["slates"][12:]})
    assert logs.slates(START.date()).is_empty() and noticed(logs, "sessions", "without a slate") == 4


def test_bad_rows_are_set_aside_in_a_file(tmp_path):
    faults = [
        ("stores", 39, SWAP | {"opening_hours": "whenever"}, "opening_hours is not in the supported syntax"),
        ("orders", 0, {"store_id": "gone"}, "store_id is not among the usable stores"),
        ("orders", 1, {"lat": None}, "lat is empty"),
        ("orders", 2, {"lat": 0, "lon": 0}, "lat, lon is (0, 0)"),
        ("orders", 3, SWAP, "lat, lon look swapped"),
        ("orders", 4, {"user_id": ""}, "user_id is empty"),
        ("orders", 5, {"ordered_at": START.replace(year=1970)}, "ordered_at is before the year 2000"),
        ("sessions", 0, SWAP, "lat, lon look swapped"),
        ("slates", 6, {"session_id": "none"}, "session_id is not in sessions"),
        ("slates", 8, {"store_id": "101"}, "store_id is not of its session's domain"),
    ]
    tables = country()
    for table, row, values, _ in faults:
        tables[table] = changed(tables[table], row, **values)
    logs = extract(tmp_path, tables)
    aside = pl.read_parquet(logs.folder / "set_aside.parquet").select("file", "row", "fault").rows()
    assert {(f"FIN/{table}.parquet", row + 1, fault) for table, row, _, fault in faults} <= set(aside)
    for name, table in tables.items():
        gone = sum(noticed(logs, name, words) for words in ("set aside", "left out"))
        assert logs.manifest.rows[name] + gone == len(table)


def test_a_swapped_store_is_blamed_and_not_its_deliveries(tmp_path):
    tables = country(slates=False)
    logs = extract(tmp_path, tables | {"stores": changed(tables["stores"], 0, **SWAP)})
    assert noticed(logs, "stores", "swapped") == 1 and not noticed(logs, "orders", "swapped")


def test_past_the_share_the_run_refuses(tmp_path):
    tables = country(slates=False)
    tables["orders"] = changed(tables["orders"], range(7), store_id="gone")
    assert "7 of 120 rows are bad" in refusal(tmp_path, tables)
    assert len(extract(tmp_path, tables, data={"max_bad_share": 0.06}).orders) == 113


def test_a_refusal_lists_every_problem_and_locates_nobody(tmp_path):
    tables = country()
    orders = changed(changed(tables.pop("orders"), range(20), **SWAP), range(20, 23), basket_value=-1.0)
    orders = changed(changed(orders.cast(pl.String), 30, lat="60.1834 N"), 31, ordered_at="60.1834")
    tables["orders.csv"] = orders.write_csv()
    tables["stores"] = with_copy(tables["stores"], 0, domain="retail", valid_from=START)
    tables["sessions"] = changed(tables["sessions"].drop("domain"), 0, lon=None)
    tables["slates"] = changed(tables["slates"], 0, clicked=None)
    message = refusal(tmp_path, tables)
    for problem in (
        "FIN/orders.csv: lat, lon look swapped in 20 row(s). Check the order",
        "FIN/orders.csv: basket_value is negative in 3 row(s)",
        "FIN/orders.csv row 21: order_id='1020'",
        "FIN/orders.csv: lat is not a number in 1 row(s)",
        "FIN/orders.csv: ordered_at is not a time in 1 row(s)",
        "FIN/stores.parquet: domain differs between the rows of one store",
        "FIN/sessions.parquet has no column domain",
        "FIN/sessions.parquet: lon is empty in 1 row(s)",
        "FIN/slates.parquet: clicked is empty in 1 row(s)",
    ):
        assert problem in message
    assert "1834" not in message and "9517" not in message


def test_daylight_saving_and_week_53(tmp_path):
    local = [datetime(2020, 3, 29, 3, 30), datetime(2020, 10, 25, 3, 30), datetime(2021, 1, 3, 23, 59)]
    logs = with_orders(tmp_path, lambda orders: orders[:3].with_columns(ordered_at=pl.Series(local)))
    skipped, repeated = datetime(2020, 3, 29, 1, 30, tzinfo=UTC), datetime(2020, 10, 25, 0, 30, tzinfo=UTC)
    assert logs.orders["time"][:2].to_list() == [skipped.timestamp() * SECOND, repeated.timestamp() * SECOND]
    assert logs.orders["week"][2] == 53 and noticed(logs, "orders", "clock change") == 2


def test_a_future_order_is_left_out_and_does_not_move_as_of(tmp_path):
    logs = with_orders(tmp_path, lambda orders: changed(orders, 0, ordered_at=START.replace(year=2999)))
    assert str(logs.manifest.as_of) == "2024-01-31" and noticed(logs, "orders", "in the future") == 1


def test_anonymous_users_are_left_out_with_their_slates(tmp_path):
    tables = country()
    for name in ("orders", "sessions"):
        tables[name] = changed(changed(tables[name], range(30), user_id="Guest"), range(30, 60), user_id=None)
    logs = extract(tmp_path, tables, data={"anonymous_user_ids": ["guest", ""]})
    assert noticed(logs, "orders", "anonymous") == 60 and logs.manifest.rows["slates"] == 180


def test_a_bot_changes_nothing(tmp_path):
    def with_bot(orders):
        step = pl.int_range(100_000)
        bot = orders[[0] * 100_000].with_columns(
            order_id="b" + step.cast(pl.String), user_id=pl.lit("bot"), ordered_at=ORDERED + pl.duration(seconds=step)
        )
        return pl.concat([orders, bot])

    logs = with_orders(tmp_path, with_bot)
    assert logs.manifest.digest == with_orders(tmp_path, lambda orders: orders).manifest.digest
    assert noticed(logs, "orders", "max_daily_orders") == 100_000


def test_missing_days_and_an_idle_domain_are_noticed(tmp_path):
    def busy_restaurants(orders):
        orders = orders.filter(~ORDERED.dt.day().is_in([10, 11]), pl.col("store_id").cast(int) % 2 == 0)
        return pl.concat(orders.with_columns(pl.col("order_id") + letter) for letter in "abcde")

    logs = with_orders(tmp_path, busy_restaurants)
    assert noticed(logs, "orders", "days without a row, the last on 2024-01-11") == 2
    assert noticed(logs, "stores", "in retail, which has no orders") == 20


@pytest.mark.parametrize("table", ["stores", "orders", "sessions", "slates"])
def test_an_empty_table_is_refused(tmp_path, table):
    tables = country()
    assert f"FIN/{table}.parquet is empty" in refusal(tmp_path, tables | {table: tables[table].clear()})


@pytest.mark.parametrize("table", ["stores", "orders", "sessions"])
def test_a_missing_table_is_refused(tmp_path, table):
    assert f"{table} is missing" in refusal(tmp_path, {n: rows for n, rows in country().items() if n != table})


def test_orders_alone_are_used_when_nothing_else_was_logged(tmp_path):
    tables = country()
    no_slates = {name: rows for name, rows in tables.items() if name != "slates"}
    for files in (no_slates, tables | {"sessions": tables["sessions"].clear(), "slates": tables["slates"].clear()}):
        logs = extract(tmp_path, files)
        assert not logs.manifest.has_slates and noticed(logs, "sessions", "")

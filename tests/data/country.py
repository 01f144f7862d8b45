"""A small, regular country to damage and re-export: order i is made in session i, six hours after the one before."""

from datetime import datetime, timedelta
from pathlib import Path
from tempfile import mkdtemp
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from uvr_core.config import resolve_config
from uvr_core.data.extract import extract_logs
from uvr_core.errors import DataError

ZONE = "Europe/Helsinki"
START = datetime(2024, 1, 1, 3, tzinfo=ZoneInfo(ZONE))
STORES, ORDERS = 40, 120  # the last order is on 30 January


def country(slates=True):
    stores = [
        {
            "store_id": str(100 + i),
            "lat": round(60.17 + i / 1000, 4),
            "lon": 24.94,
            "domain": "retail" if i % 2 else "restaurant",
            "name": f'Café "{i}", Kallio; 2',
            "tags": ["Pizza", "Café"][: i % 3],
            "price_level": 1 + i % 3,
        }
        for i in range(STORES)
    ]
    orders, sessions, rows = [], [], []
    for i in range(ORDERS):
        store, began = i % 36, START + timedelta(hours=6 * i)
        shared = {"session_id": str(5000 + i), "user_id": str(2**53 + 1 + i % 7), "lat": 60.1834, "lon": 24.9517}
        ordered = {"order_id": str(1000 + i), "store_id": str(100 + store), "ordered_at": began + timedelta(minutes=2)}
        orders.append(shared | ordered | {"basket_value": 10.25 + i})
        sessions.append(shared | {"started_at": began, "domain": stores[store]["domain"]})
        rows += [
            {
                "session_id": str(5000 + i),
                "store_id": str(100 + store + offset),
                "production_rank": rank,
                "impressed": rank < 3,
                "clicked": rank == 2,
                "purchased": rank == 2,
                "delivery_price": 1.9,
            }
            for rank, offset in ((1, 4), (2, 0), (3, 2))
        ]
    tables = {"stores": stores, "orders": orders} | ({"sessions": sessions, "slates": rows} if slates else {})
    return {name: pl.DataFrame(table) for name, table in tables.items()}


def changed(table, rows, **values):
    """The table with `values` in some of its rows."""
    chosen = pl.int_range(pl.len()).is_in([rows] if isinstance(rows, int) else list(rows))
    for name, value in values.items():
        value = value if isinstance(value, pl.Expr) else pl.lit(value)
        old = pl.col(name) if name in table.columns else None
        table = table.with_columns(pl.when(chosen).then(value).otherwise(old).alias(name))
    return table


def with_copy(table, row, **values):
    return pl.concat([table, changed(table[row], 0, **values)], how="diagonal_relaxed")


def write(tmp_path, tables):
    """A frame becomes `<name>.parquet`; text or bytes become the file `<name>`. Returns DATA."""
    data = Path(mkdtemp(dir=tmp_path))
    for name, table in tables.items():
        path = data / "FIN" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(table, pl.DataFrame):
            table.write_parquet(f"{path}.parquet")
        else:
            path.write_bytes(table.encode() if isinstance(table, str) else table)
    return data


def extract(tmp_path, tables, as_of=None, **settings):
    source = write(tmp_path, tables)
    return extract_logs(str(source), "FIN", as_of, resolve_config(settings, "FIN"), source / "extract")


def refusal(tmp_path, tables, as_of=None, **settings):
    with pytest.raises(DataError) as caught:
        extract(tmp_path, tables, as_of, **settings)
    return str(caught.value)


def noticed(logs, table, words):
    return sum(notice.count for notice in logs.manifest.notices if notice.table == table and words in notice.message)


def all_slates(logs):
    return pl.read_parquet(logs.folder / "slates/*/*.parquet").sort("session", "store")

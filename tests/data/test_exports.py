"""Exports as they really come give the extract that clean Parquet gives, or an error that names the cause."""

import gzip
import json

import polars as pl
import polars.selectors as cs
import pytest

from tests.data.country import changed, country, extract, noticed, refusal, write

TIMES = cs.datetime()
LOCAL = TIMES.dt.replace_time_zone(None)


@pytest.fixture(scope="module")
def digest(tmp_path_factory):
    return extract(tmp_path_factory.mktemp("clean"), country()).manifest.digest


def csv(table, *columns, tags="|".join, **options):
    if "tags" in table.columns:
        table = table.with_columns(tags=pl.Series([tags(row) for row in table["tags"].to_list()]))
    return table.with_columns(*columns).write_csv(**options)


def spreadsheet(name, table):
    table = table.with_columns(cs.boolean().replace_strict({True: "Yes", False: "No"}))
    text = csv(table, LOCAL.dt.strftime("%d.%m.%Y %H:%M"), separator=";", decimal_comma=True, line_terminator="\r\n")
    header, first, rest = text.split("\r\n", 2)
    header = ";".join(f" {column.upper().replace('_', ' ')} " for column in header.split(";"))
    return {f"{name}.CSV": f"\ufeffExport of {name}, January\r\n\r\n{header}\r\n{first}\r\n\r\n;;;\r\n{rest}\r\n"}


def hive(name, table):
    """Shuffled parts, with integer ids whose width drifts, and the domain in the folder's name."""
    table = table.sample(fraction=1, shuffle=True, seed=1)
    files = {f"{name}/_SUCCESS": "", f"{name}/.part.crc": "x", f"{name}/_temporary/0/part": table}
    for number, part in enumerate(table.iter_slices(25)):
        part = part.with_columns(cs.ends_with("_id").cast(pl.Int64))
        if number % 2:
            part = part.with_columns(pl.selectors.by_name("store_id", require_all=False).cast(pl.Int16))
            part = part.with_columns(cs.float().cast(pl.Float32), TIMES.dt.cast_time_unit("ns"))
        if "domain" not in part.columns:
            files[f"{name}/batch={number}/part"] = part
            continue
        for (domain,), rows in part.partition_by("domain", as_dict=True, include_key=False).items():
            files[f"{name}/domain={domain}/[{number}]"] = rows
    return files


EXPORTS = {
    "plain": lambda name, table: {f"{name}.csv": csv(table, tags=",".join)},
    "wide": lambda name, table: {f"{name}.csv": csv(table.select(*(pl.lit(0).alias(f"x{i}") for i in range(40)), "*"))},
    "spreadsheet": spreadsheet,
    "hive": hive,
    "gzipped tabs, epoch seconds, 0/1": lambda name, table: {
        f"{name}.csv.gz": gzip.compress(
            csv(table, TIMES.dt.epoch("s"), cs.boolean().cast(pl.Int8), separator="\t", tags=json.dumps).encode()
        )
    },
    "quoted, UTC": lambda name, table: {
        f"{name}/team's [1].csv": csv(
            table, TIMES.dt.convert_time_zone("UTC").dt.strftime("%FT%T%.3fZ"), quote_style="always", tags=str
        )
    },
    "local times": lambda name, table: {name: table.with_columns(LOCAL, cs.string().cast(pl.Categorical))},
    "epoch milliseconds": lambda name, table: {name: table.with_columns(TIMES.dt.epoch("ms"))},
    "integer ids in one table": lambda name, table: {
        name: table.with_columns(cs.ends_with("_id").cast(pl.UInt64)) if name == "orders" else table
    },
}


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_gives_the_clean_extract(tmp_path, digest, export):
    files = {path: file for name, table in country().items() for path, file in EXPORTS[export](name, table).items()}
    manifest = extract(tmp_path, files).manifest
    assert manifest.digest == digest and not manifest.notices


def test_the_config_maps_names_and_formats(tmp_path, digest):
    tables = country()
    for name in ("stores", "sessions"):
        tables[name] = tables[name].with_columns(pl.col("domain").replace({"restaurant": "Food", "retail": "Shops"}))
    orders = tables.pop("orders").with_columns(LOCAL.dt.strftime("%m/%d/%y %I:%M %p"))
    tables["orders.csv"] = orders.rename({"user_id": "Customer", "ordered_at": "created"}).write_csv()
    tables["stores.csv"] = csv(tables.pop("stores")).encode("utf-16")
    tables["orders.csv"] = tables["orders.csv"].encode("utf-16")
    settings = {
        "columns": {"orders": {"user_id": "Customer", "ordered_at": "created"}},
        "domain_names": {"food": "restaurant", "shops": "retail"},
        "date_format": "%m/%d/%y %I:%M %p",
        "encoding": "utf-16",
    }
    assert extract(tmp_path, tables, data=settings).manifest.digest == digest


def test_a_misspelt_mapping_is_refused(tmp_path):
    message = refusal(
        tmp_path, country(), data={"columns": {"orders": {"basket_value": "totl", "customer": "user_id"}}}
    )
    assert "no column totl (for basket_value)" in message and "names customer, which is none of" in message


def test_an_ambiguous_day_and_month_is_refused_by_name(tmp_path):
    tables = country(slates=False)
    tables["orders.csv"] = csv(tables.pop("orders")[:40], LOCAL.dt.strftime("%d/%m/%Y %H:%M"))
    message = refusal(tmp_path, tables)
    assert "FIN/orders.csv: ordered_at" in message and "ambiguous" in message and "data.date_format" in message


def test_a_row_with_too_many_fields_is_set_aside(tmp_path):
    tables = country(slates=False)
    text = tables.pop("orders").write_csv().replace(",11.25\n", ",11,25\n")
    logs = extract(tmp_path, tables | {"orders.csv": text})
    assert noticed(logs, "orders", "more fields than the header") == 1 and "1001" not in logs.orders["order_id"]


def test_a_line_break_in_a_quoted_value_is_kept(tmp_path):
    tables, text = country(slates=False), "Soups\nsalads, bread, tea, cake, pie, buns, jam, ice"
    tables["stores.csv"] = csv(changed(tables.pop("stores"), 0, description=text))
    assert extract(tmp_path, tables).stores["description"][0] == text


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("orders.parquet", lambda content: content[:-100], "damaged or cut short"),
        ("orders.csv.gz", lambda content: gzip.compress(content)[:-300], "damaged or cut short"),
        ("orders.csv", lambda content: content.replace(b",11.25", b',"11.25'), "quote in row 2 that is never closed"),
        ("orders.csv", lambda content: content.replace(b",1001,", b",\xe4,"), "not utf-8"),
        ("orders.csv", lambda content: content.split(b"\n", 1)[1], "header was not found"),
        ("orders.csv", lambda content: content.replace(b"order_id", b"USER_ID"), "more than one column user_id"),
        ("orders/part.json", lambda content: content, "end in none of"),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, name, damage, cause):
    tables = country(slates=False)
    orders = tables.pop("orders")
    parquet = (write(tmp_path, {"orders": orders}) / "FIN/orders.parquet").read_bytes()
    message = refusal(tmp_path, tables | {name: damage(parquet if "parquet" in name else orders.write_csv().encode())})
    assert f"FIN/{name}" in message and cause in message and "60.18" not in message


def test_one_table_in_two_files_is_refused(tmp_path):
    tables = country(slates=False)
    assert "Keep one" in refusal(tmp_path, tables | {"orders.csv": tables["orders"].write_csv()})


def test_a_delta_table_is_refused(tmp_path):
    tables = country(slates=False)
    files = {"stores": tables["stores"], "orders/part": tables["orders"], "orders/_delta_log/0.json": "{}"}
    assert "FIN/orders is a Delta table" in refusal(tmp_path, files)

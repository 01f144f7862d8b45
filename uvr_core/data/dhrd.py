"""Converts the Delivery Hero Recommendation Dataset (Assylbekov et al., RecSys 2023) to UVR's tables."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from uvr_core.data.formats import OVERFLOW, ROW, read_chunks
from uvr_core.errors import DataError

MARKETS = {"se": ("SWE", "Europe/Stockholm"), "sg": ("SGP", "Asia/Singapore"), "tw": ("TWN", "Asia/Taipei")}
# The dataset has no dates. Its days are laid out from this week on, well clear of a change of the clocks.
_SUNDAY = date(2022, 4, 3)
_BASE32 = "0123456789bcdefghjkmnpqrstuvwxyz"
_ORDER_COLUMNS = ("order_id", "customer_id", "vendor_id", "geohash", "day_of_week", "order_time", "order_day")
_VENDOR_COLUMNS = ("vendor_id", "geohash", "primary_cuisine")


@dataclass(frozen=True)
class Imported:
    country: str
    stores: int
    orders: int
    product_rows: int


def import_dhrd(source: Path, data: Path) -> list[Imported]:
    """Writes a country to `data` for each market under `source`. A value that cannot be read is left empty,
    so that extraction counts its row and sets it aside."""
    markets = [market for market in MARKETS if any(source.rglob(f"orders_{market}.txt"))]
    if not markets:
        raise DataError(f"{source} holds none of {', '.join(f'orders_{market}.txt' for market in MARKETS)}.")
    converted = {MARKETS[market][0]: _convert(source, market) for market in markets}
    for country in converted:
        if any((data / country).glob("*")):
            raise DataError(f"{data / country} is not empty. Remove it, or import into another folder.")
    for country, (stores, orders, _) in converted.items():
        stores.write_parquet(data / country / "stores.parquet", mkdir=True)
        orders.write_parquet(data / country / "orders.parquet")
    if not (data / "uvr.yaml").exists():
        zones = "".join(f"  {country}: {{timezone: {zone}}}\n" for country, zone in MARKETS.values())
        (data / "uvr.yaml").write_text(f"countries:\n{zones}", encoding="utf-8")
    return [Imported(country, len(stores), len(orders), rows) for country, (stores, orders, rows) in converted.items()]


def geohash_centre(geohash: str) -> tuple[float, float] | None:
    """Latitude and longitude, or None for what is no geohash."""
    if not geohash or not set(geohash) <= set(_BASE32):
        return None
    bits = "".join(f"{_BASE32.index(letter):05b}" for letter in geohash)
    lon, lat = ((int(half, 2) + 0.5) / 2 ** len(half) for half in (bits[0::2], bits[1::2]))
    return 180 * lat - 90, 360 * lon - 180


def _convert(source: Path, market: str) -> tuple[pl.DataFrame, pl.DataFrame, int]:
    vendors = _located(_read(source, f"vendors_{market}.txt", _VENDOR_COLUMNS))
    tags = pl.concat_list("primary_cuisine").list.drop_nulls()
    stores = vendors.select(store_id="vendor_id", lat="lat", lon="lon", domain=pl.lit("restaurant"), tags=tags)

    products = _read(source, f"orders_{market}.txt", _ORDER_COLUMNS)
    orders = _located(products.unique(maintain_order=True))
    day = pl.col("order_day").str.extract(r"^(\d{1,4})(?: days?)?$").cast(pl.Int32)
    first_weekday = (pl.col("day_of_week").cast(pl.Int32, strict=False) - day) % 7
    first_day = _SUNDAY + timedelta(orders.select(first_weekday.drop_nulls().mode().min()).item() or 0)
    clock = pl.col("order_time").str.to_time("%H:%M:%S", strict=False)
    ordered_at = (pl.lit(first_day) + pl.duration(days=day)).dt.combine(clock)
    orders = orders.select("order_id", "lat", "lon", user_id="customer_id", store_id="vendor_id", ordered_at=ordered_at)
    return stores, orders, len(products)


def _read(source: Path, name: str, columns: tuple[str, ...]) -> pl.DataFrame:
    paths = sorted(source.rglob(name))
    if len(paths) != 1:
        raise DataError(f"{source} must hold one {name}, and holds {len(paths)}.")
    try:
        chunks = [chunk for _, chunk in read_chunks(paths[0], columns, "utf-8")]
    except DataError as error:
        raise DataError(f"{paths[0]} {error}") from None
    rows = pl.concat(chunks) if chunks else pl.DataFrame()
    if missing := [column for column in columns if column not in rows.columns]:
        raise DataError(f"{paths[0]} has no column {', '.join(missing)}. Use the dataset's own file.")
    if rows[OVERFLOW].any():
        raise DataError(f"{paths[0]} has more fields than its header in row {rows.filter(OVERFLOW)[ROW][0]}.")
    return rows.select(pl.col(columns).str.strip_chars())


def _located(rows: pl.DataFrame) -> pl.DataFrame:
    centres = [(text, *centre) for text in rows["geohash"].unique() if (centre := geohash_centre(text))]
    places = pl.DataFrame(centres, {"geohash": pl.String, "lat": pl.Float64, "lon": pl.Float64}, orient="row")
    return rows.join(places, on="geohash", how="left", maintain_order="left")

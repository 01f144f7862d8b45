"""Simulates a country and writes its input tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from uvr_core.countries import packaged_timezones
from uvr_core.errors import ConfigError, DataError
from uvr_core.progress import progress_bar
from uvr_core.simulator.folder import CountryFolder
from uvr_core.simulator.market import Market
from uvr_core.simulator.sizes import DEFAULT_END, SIZES, Size
from uvr_core.simulator.tables import Recorder

_ROWS_A_PART = 2_000_000


@dataclass(frozen=True)
class Summary:
    folder: str
    first_day: date
    first_logged_day: date
    end: date  # the first day not simulated
    stores: int
    users: int  # who ordered
    orders: int
    sessions: int
    slate_rows: int


def check_country(country: str) -> None:
    if country not in packaged_timezones():
        raise ConfigError(f"Cannot simulate the country {country!r}. Choose from {', '.join(packaged_timezones())}.")


def simulate(data: str, country: str, size: str, seed: int = 0, end: date | None = None) -> Summary:
    """Writes DATA/<COUNTRY>/, replacing an earlier simulation and nothing else. `end` is the first day left out."""
    end = end or DEFAULT_END
    check_country(country)
    if size not in SIZES:
        raise ConfigError(f"There is no size {size!r}. Choose from {', '.join(SIZES)}.")
    if seed < 0:
        raise ConfigError(f"The seed must be 0 or more, not {seed}.")
    if not 2000 <= end.year <= 2100:
        raise ConfigError(f"The end must be in the years 2000 to 2100, not {end}.")

    folder = CountryFolder(data, country)
    try:
        folder.own_files()  # refuses before the work, rather than after
        with TemporaryDirectory(prefix="uvr-simulate-") as staged:
            counts = _write(_batches(country, SIZES[size], seed, end), Path(staged))
            folder.replace_with(Path(staged), {"country": country, "size": size, "seed": seed, "end": str(end)})
    except OSError as error:
        raise DataError(f"Cannot write {folder.name}: {error}") from None
    first_day, first_logged_day = (end - timedelta(days) for days in (SIZES[size].days, SIZES[size].logged_days))
    return Summary(folder.name, first_day, first_logged_day, end, **counts)


def _batches(country: str, size: Size, seed: int, end: date) -> Iterator[dict[str, pl.DataFrame]]:
    """Rows by table, a bounded number at a time."""
    with progress_bar(f"Simulating {country}", size.cities * size.days) as advance:
        for number in range(size.cities):
            market = Market(country, size, number, seed, end)
            recorder = Recorder(market)
            for day in range(size.days):
                for wave in market.run_day(day):
                    recorder.record(wave)
                if recorder.slate_rows >= _ROWS_A_PART:
                    yield recorder.take()
                advance(1)
            yield recorder.take() | {"stores": recorder.stores()}


def _write(batches: Iterator[dict[str, pl.DataFrame]], folder: Path) -> dict[str, int]:
    """Writes the tables, and returns the counts of a Summary."""
    for number, batch in enumerate(batches):
        for table, rows in batch.items():
            rows.write_parquet(folder / table / f"part-{number:04d}.parquet", mkdir=True)

    def scan(table: str) -> pl.LazyFrame:
        return pl.scan_parquet(sorted((folder / table).iterdir()), glob=False)

    def count(table: str, what: pl.Expr) -> int:
        return scan(table).select(what).collect().item()

    counts = {
        "stores": count("stores", pl.col("store_id").n_unique()),
        "users": count("orders", pl.col("user_id").n_unique()),
        "orders": count("orders", pl.len()),
        "sessions": count("sessions", pl.len()),
        "slate_rows": count("slates", pl.len()),
    }
    single_files = {"stores": ["store_id", "valid_from"], "orders": ["ordered_at"], "sessions": ["started_at"]}
    if counts["slate_rows"] <= _ROWS_A_PART:
        single_files["slates"] = ["session_id", "store_id"]
    for table, key in single_files.items():
        scan(table).sort(key, maintain_order=True).collect().write_parquet(folder / f"{table}.parquet")
        for part in list((folder / table).iterdir()):
            part.unlink()
    return counts

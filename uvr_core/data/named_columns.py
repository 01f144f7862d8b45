"""The columns that the config names, checked against what may be a feature and what the tables have."""

import polars as pl

from uvr_core.config import Config
from uvr_core.data.audit import Audit, raw_of
from uvr_core.data.reader import TableReader
from uvr_core.data.tables import ORDERS, OUTCOMES, SESSIONS, SLATES, STORE_NUMBERS, STORES, Table

# The extract's own columns.
_RESERVED = ("store", "session", "day", "block")


def configured_tables(config: Config, audit: Audit) -> tuple[Table, Table, Table, Table]:
    """Stores, orders, sessions and slates, with the further columns that the config names."""
    further: dict[str, tuple[str, ...]] = {"stores": (), "slates": ()}
    for table, setting in ((STORES, "store_features"), (STORES, "static_store_columns"), (SLATES, "slate_features")):
        for name in getattr(config, setting):
            if name in OUTCOMES:
                audit.refuse(f"`{setting}` names {name}, which is known only once a slate is ranked. Remove it.")
            elif name in table.columns and table.columns[name].kind != "number":
                audit.refuse(f"`{setting}` names {name}, which is not numeric. Remove it.")
            elif name in _RESERVED or name.startswith("_"):
                audit.refuse(f"`{setting}` names {name}, which is reserved. Rename it under `data.columns`.")
            else:
                further[table.name] += (name,)
    tables = STORES.with_numbers(further["stores"]), ORDERS, SESSIONS, SLATES.with_numbers(further["slates"])
    for table in tables:
        for name in sorted(config.data.columns.get(table.name, {}).keys() - table.columns.keys()):
            audit.refuse(
                f"`data.columns.{table.name}` names {name}, which is none of {', '.join(table.columns)}. "
                "Write each entry as `UVR's name: your name`."
            )
    return tables


def require_named(reader: TableReader, config: Config, audit: Audit, *settings: str) -> None:
    for setting in settings:
        for name in getattr(config, setting):
            if reader.usable and name in reader.table.columns and name not in reader.present:
                audit.refuse(
                    f"{reader.source} has no column {name}, which `{setting}` names. Add it, or remove the name."
                )


def store_columns(reader: TableReader, stores: pl.DataFrame, config: Config, audit: Audit) -> list[str]:
    """The numeric columns of `stores` that training may use. The reader forgets the others."""
    require_named(reader, config, audit, "store_features", "static_store_columns")
    named = [name for name in (*config.store_features, *config.static_store_columns) if name in reader.present]
    numeric = [name for name in (*STORE_NUMBERS, *named) if reader.table.columns[name].kind == "number"]
    usable = []
    for name in dict.fromkeys(numeric):
        if name in named and raw_of(name) in stores.columns and stores[name].null_count() == len(stores):
            audit.refuse(f"{reader.source}: {name} is not numeric, but the config names it. Encode it as a number.")
            reader.forget(name)
        elif name in named or stores[name].null_count() < len(stores):
            usable.append(name)
        elif raw_of(name) in stores.columns:
            audit.note("stores", f"{name} is unused: it holds no numbers", len(stores))
            reader.forget(name)
    if stores["valid_from"].null_count() < len(stores):
        return usable
    static = config.unchanging_store_columns
    for name in (name for name in usable if name not in static):
        if name in config.store_features:
            audit.refuse(
                f"{reader.source} has no valid_from, so {name} in `store_features` would show today's value to "
                "past sessions, and leak their outcome. Add valid_from, or list it in `static_store_columns` "
                "if it never changes."
            )
        else:
            audit.note(
                "stores", f"{name} is unused: it needs valid_from, or a place in `static_store_columns`", len(stores)
            )
            reader.forget(name)
    return [name for name in usable if name in static]


def without_undated_values(stores: pl.DataFrame, columns: list[str], config: Config, audit: Audit) -> pl.DataFrame:
    """In a table with valid_from, a store with no dated row still has today's values, which the past must not see."""
    changing = [name for name in columns if name not in config.unchanging_store_columns]
    is_dated = pl.col("valid_from").is_not_null().any().over("store")
    if changing and (count := len(stores.filter(~is_dated, pl.any_horizontal(pl.col(changing).is_not_null())))):
        audit.note("stores", f"stores without any valid_from, whose {', '.join(changing)} is unused", count)
        return stores.with_columns(pl.when(is_dated).then(pl.col(name)) for name in changing)
    return stores

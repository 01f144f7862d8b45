"""The command, and what it does to folders."""

from datetime import date

import fsspec
import polars as pl
import pytest
from click.testing import CliRunner

from tests.simulator.simulated import Simulated
from uvr_cli.main import main
from uvr_core.countries import packaged_timezones
from uvr_core.errors import DataError
from uvr_core.simulator import simulate as simulator
from uvr_core.simulator.catalogue import catalogue
from uvr_core.simulator.simulate import simulate
from uvr_core.simulator.sizes import SIZES, Size
from uvr_core.simulator.truth import oracle_scores


@pytest.fixture(autouse=True)
def smaller_than_tiny(monkeypatch):
    monkeypatch.setitem(SIZES, "tiny", Size(orders=300, users=100, stores=40, cities=2, days=4, logged_days=3))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run(*arguments):
    return CliRunner().invoke(main, ["simulate", "--size", "tiny", *map(str, arguments)])


def test_a_country_depends_on_its_code_and_seed_alone(tmp_path):
    assert run(tmp_path / "both", "--countries", "dnk, FIN").exit_code == 0
    simulate(str(tmp_path / "alone"), "FIN", "tiny")
    simulate(str(tmp_path / "reseeded"), "FIN", "tiny", seed=1)
    assert contents(tmp_path / "both/FIN") == contents(tmp_path / "alone/FIN")
    worlds = ("both", "FIN"), ("both", "DNK"), ("reseeded", "FIN")
    assert len({tuple(Simulated(tmp_path / data, country).stores["name"]) for data, country in worlds}) == 3


def test_every_packaged_country_has_a_place():
    assert catalogue().centres.keys() == packaged_timezones().keys()


def test_the_end_may_follow_a_change_of_clocks(tmp_path):
    assert run(tmp_path, "--end", "2025-10-27").exit_code == 0
    days = Simulated(tmp_path).orders["ordered_at"].dt.date()
    assert (days.min(), days.max()) == (date(2025, 10, 23), date(2025, 10, 26))


def test_big_slates_are_written_in_parts_and_replaced_whole(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(simulator, "_ROWS_A_PART", 200)
        summary = simulate(str(tmp_path), "FIN", "tiny")
    assert len(list((tmp_path / "FIN/slates").iterdir())) > 2
    in_parts = Simulated(tmp_path).slates
    assert len(in_parts) == summary.slate_rows

    simulate(str(tmp_path), "FIN", "tiny")
    assert not (tmp_path / "FIN/slates").exists()
    assert Simulated(tmp_path).slates.equals(in_parts)
    assert len(oracle_scores(str(tmp_path), "FIN")) == len(in_parts)


def test_data_may_be_a_uri(tmp_path):
    uri = f"memory://{tmp_path.name}"
    simulate(uri, "FIN", "tiny", seed=1)
    summary = simulate(uri, "FIN", "tiny")
    with fsspec.open(f"{uri}/FIN/orders.parquet") as file:
        assert len(pl.read_parquet(file)) == summary.orders
    assert len(oracle_scores(uri, "FIN")) == summary.slate_rows


@pytest.mark.parametrize("simulated_before", [False, True])
@pytest.mark.parametrize("name", ["orders.parquet", "orders.csv", "slates/monday.csv", "simulation.json"])
def test_a_users_file_is_never_touched(tmp_path, name, simulated_before):
    if simulated_before:
        simulate(str(tmp_path), "FIN", "tiny")
    path = tmp_path / "FIN" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("real data")
    before = contents(tmp_path)
    with pytest.raises(DataError, match="not the simulator's output"):
        simulate(str(tmp_path), "FIN", "tiny", seed=1)
    assert contents(tmp_path) == before


def test_a_link_to_a_users_table_counts_as_the_table(tmp_path):
    (tmp_path / "export").mkdir()
    (tmp_path / "export/part-0000.parquet").write_text("real data")
    (tmp_path / "FIN").mkdir()
    (tmp_path / "FIN/slates").symlink_to(tmp_path / "export")
    with pytest.raises(DataError, match="holds slates"):
        simulate(str(tmp_path), "FIN", "tiny")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--countries", "FIN,XXX"], "country 'XXX'"),
        (["--seed", "-1"], "seed must be 0 or more"),
        (["--end", "0001-01-01"], "years 2000 to 2100"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, arguments, message):
    result = run(tmp_path, *arguments)
    assert result.exit_code == 1
    assert message in result.output
    assert not contents(tmp_path)


def test_a_place_that_cannot_be_written_gets_a_message(tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot write" in run(tmp_path / "file").output
    assert "Cannot open" in run("nonsense://bucket").output

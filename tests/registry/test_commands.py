import pytest
from click.testing import CliRunner

from tests.registry.versions import add_champion, add_version, damage
from uvr_cli.main import main


def uvr(*arguments, code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False, env={"MLFLOW_TRACKING_USERNAME": "oncall"})
    assert result.exit_code == code, result.output
    return result.output


def live(registry, domain="retail"):
    return registry.version("FIN", domain, "champion")


def test_an_empty_registry_says_so(registry):
    assert "no models yet" in uvr("status")
    assert "no model for FIN" in uvr("rollback", "--country", "FIN", code=1)
    assert "not a country code" in uvr("status", "--country", "fin'", code=1)


def test_rollback_and_release_leave_a_trail(registry):
    for day in (1, 2):
        add_champion(registry, day)
    assert "version 1, pinned" in uvr("rollback", "--country", "FIN", "--reason", "[red]orders fell")
    status = uvr("status", "--history")
    assert "uvr-FIN-retail is pinned by oncall" in status
    assert "rollback 2 -> 1  by oncall: [red]orders fell" in status
    assert "no champion before version 1" in uvr("rollback", "--country", "FIN", code=1)
    assert "not pinned" in uvr("rollback", "--country", "FIN", "--release")
    assert "is not pinned" in uvr("rollback", "--country", "FIN", "--release", code=1)
    assert "was rolled back" in uvr("promote", "--country", "FIN", code=1)
    assert live(registry) == 1


@pytest.mark.parametrize(("gate", "refusal"), [("blocked", "was blocked by the gate"), (None, "was never judged")])
def test_only_force_promotes_what_did_not_pass(registry, gate, refusal):
    add_champion(registry, 1)
    add_version(registry, 2, gate=gate)
    assert refusal in uvr("promote", "--country", "FIN", code=1)
    assert "not a former champion" in uvr("rollback", "--country", "FIN", "--to", "2", code=1)
    assert "no version 7, only 1, 2" in uvr("promote", "--country", "FIN", "--version", "7", code=1)
    assert live(registry) == 1
    uvr("promote", "--country", "FIN", "--force")
    assert live(registry) == 2
    assert "force 1 -> 2" in uvr("status", "--country", "FIN", "--history")


def test_a_damaged_bundle_never_goes_live(registry):
    damage(add_champion(registry, 1))
    add_champion(registry, 2)
    damage(add_version(registry, 3))
    assert "damaged" in uvr("rollback", "--country", "FIN", code=1)
    assert "damaged" in uvr("promote", "--country", "FIN", "--force", code=1)
    assert registry.champion_and_pin("FIN", "retail") == (2, None)


def test_one_domains_refusal_does_not_hold_back_the_other(registry):
    add_champion(registry, 1, domain="restaurant")
    for day in (1, 2):
        add_champion(registry, day)
    assert "add --domain" in uvr("rollback", "--country", "FIN", "--to", "1", code=2)
    assert "uvr-FIN-restaurant had no champion before" in uvr("rollback", "--country", "FIN")
    assert (live(registry, "restaurant"), live(registry)) == (1, 1)

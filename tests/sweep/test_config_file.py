"""Writing the chosen setting leaves the rest of a user's file as it was."""

from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from uvr_core.config import load_config
from uvr_core.errors import ConfigError
from uvr_core.evaluation.sweep_config import with_setting, write_setting

SETTING = {"trial_weight": 3.0, "negatives": 12}
BLOCK = "countries:\n  FIN:\n    ranker:\n      trial_weight: 3.0\n      negatives: 12\n"
EDITS = [
    ("", BLOCK),
    ("# Nothing yet", "# Nothing yet\n" + BLOCK),
    ("seed: 1  # lucky\n\n# The end\n", f"seed: 1  # lucky\n{BLOCK}\n# The end\n"),
    (
        "countries:\n    FIN:  # home\n        ranker:\n            trial_weight: 2  # agreed\n"
        "    # Next\n    DNK: {}\n",
        "countries:\n    FIN:  # home\n        ranker:\n            trial_weight: 3.0  # agreed\n"
        "            negatives: 12\n    # Next\n    DNK: {}\n",
    ),
    (
        "countries:\n  'FIN': {seed: 007, domains: [retail]}\n",
        "countries:\n  'FIN': {ranker: {negatives: 12, trial_weight: 3.0}, seed: 007, domains: [retail]}\n",
    ),
    ("countries:  # later\n", "countries: {FIN: {ranker: {negatives: 12, trial_weight: 3.0}}}  # later\n"),
    ("{}", "{countries: {FIN: {ranker: {negatives: 12, trial_weight: 3.0}}}}"),
    (
        "countries:\n  SWE: &north\n    domains:\n    - retail\n  DNK: *north",
        "countries:\n  SWE: &north\n    domains:\n    - retail\n  DNK: *north\n" + BLOCK.removeprefix("countries:\n"),
    ),
]


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("UVR_HOME", str(tmp_path_factory.mktemp("scratch") / "home"))


@pytest.mark.parametrize(("before", "after"), EDITS)
def test_only_the_setting_changes(before, after):
    assert with_setting(before.encode(), "FIN", SETTING).decode() == after
    assert with_setting(after.encode(), "FIN", SETTING).decode() == after


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_stays_one(encoding):
    before = "# Hämeenlinna\r\nseed: 1\r\n"
    after = before + BLOCK.replace("\n", "\r\n")
    assert with_setting(before.encode(encoding), "FIN", SETTING) == after.encode(encoding)


@pytest.mark.parametrize(
    "text",
    [
        "countries:\n  FIN: &north\n    seed: 1\n  SWE: *north\n",
        "countries:\n  SWE: &north\n    seed: 1\n  FIN: *north\n",
        "countries:\n  SWE: &north\n    ranker: {depth: 3}\n  FIN:\n    <<: *north\n",
        "countries: [FIN]\n",
        "countries: {FIN\n",
    ],
)
def test_an_edit_that_would_reach_further_is_left_to_the_user(tmp_path, text):
    (tmp_path / "uvr.yaml").write_text(text)
    with pytest.raises(ConfigError, match="left as it is") as refusal:
        write_setting(str(tmp_path), None, "FIN", SETTING)
    assert str(refusal.value).endswith(BLOCK)
    assert (tmp_path / "uvr.yaml").read_text() == text


def test_countries_that_end_together_all_reach_the_linked_file(tmp_path):
    real, link, countries = tmp_path / "real.yaml", tmp_path / "uvr.yaml", ["FIN", "DNK", "SWE", "NOR"]
    real.write_text("seed: 5\n")
    real.chmod(0o640)
    link.symlink_to(real)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda country: write_setting(str(tmp_path), None, country, SETTING), countries))
    assert [load_config(str(tmp_path), country).ranker.negatives for country in countries] == [12] * 4
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    assert sorted(path.name for path in tmp_path.iterdir()) == ["real.yaml", "uvr.yaml"]


def test_a_missing_file_is_made_in_an_object_store():
    assert write_setting("memory://sweep/", None, "FIN", SETTING) == "memory://sweep/uvr.yaml"
    assert load_config("memory://sweep", "FIN").ranker.trial_weight == 3
    fsspec.filesystem("memory").rm("/sweep", recursive=True)

import pytest

from uvr_core.config import load_config, resolve_config
from uvr_core.errors import ConfigError, UvrError


def test_a_country_overrides_the_file_which_overrides_the_recipe():
    document = {"recipe": "paper", "ranker": {"trees": 7, "depth": 3}, "countries": {"DNK": {"ranker": {"depth": 5}}}}
    finland, denmark = (resolve_config(document, code).ranker for code in ("FIN", "DNK"))
    assert (finland.loss, finland.trees, finland.depth) == ("YetiRankPairwise", 7, 3)
    assert (denmark.loss, denmark.trees, denmark.depth) == ("YetiRankPairwise", 7, 5)


def test_the_papers_versions_differ_as_in_its_table_3():
    v1, v2, v3 = (resolve_config({"recipe": name}, "FIN") for name in ("paper-v1", "paper-v2", "paper"))
    assert [config.ranker.loss for config in (v1, v2, v3)] == ["PairLogit", "YetiRankPairwise", "YetiRankPairwise"]
    assert [config.ranker.trial_weight for config in (v1, v2, v3)] == [1, 2, 2]
    assert [config.classifier.width for config in (v1, v2, v3)] == [128, 128, 192]
    assert [len(config.domains) for config in (v1, v2, v3)] == [1, 1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rankr: {}", "rankr: unknown setting"),
        ("classifier: {epocs: 2}", "classifier.epocs: unknown setting"),
        ("ranker: {trees: 2.7}", "ranker.trees"),
        ("ranker: {trial_weight: .nan}", "ranker.trial_weight"),
        ("timezone: Mars/Olympus", "IANA"),
        ("recipe: best", "recipe"),
        ("countries: {fin: {seed: 1}}", "'fin' is not a country code"),
        ("- a list", "key: value"),
        ("a: [", "not a YAML file"),
    ],
)
def test_a_bad_setting_is_named_with_its_file(tmp_path, text, message):
    (tmp_path / "uvr.yaml").write_text(text)
    with pytest.raises(ConfigError, match=rf"(?s)uvr\.yaml.*{message}"):
        load_config(str(tmp_path), "FIN")


def test_only_a_named_config_file_must_exist(tmp_path):
    assert load_config(str(tmp_path), "FIN").timezone == "Europe/Helsinki"
    with pytest.raises(ConfigError, match="no such config file"):
        load_config(str(tmp_path), "FIN", str(tmp_path / "other.yaml"))


def test_a_country_off_the_packaged_list_needs_a_time_zone():
    with pytest.raises(ConfigError, match="OMN needs a time zone"):
        resolve_config({}, "OMN")


def test_an_unreadable_uri_is_named_without_its_password():
    with pytest.raises(UvrError, match="cannot be read") as caught:
        load_config("nonsense://me:hunter2@bucket/data", "FIN")
    assert "hunter2" not in str(caught.value)

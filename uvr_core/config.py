"""One country's settings: the defaults, under a recipe, under the config file, under its country's overrides."""

import re
from typing import Any, Literal

import fsspec
import yaml
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError, field_validator

from uvr_core.classifier.settings import ClassifierSettings
from uvr_core.clock import Clock
from uvr_core.countries import packaged_timezones
from uvr_core.data.files import reaching, without_credentials
from uvr_core.data.settings import DataSettings
from uvr_core.errors import ConfigError
from uvr_core.evaluation.settings import GateSettings
from uvr_core.ranker.settings import RankerSettings
from uvr_core.recipes import RECIPES, Recipe
from uvr_core.registry.settings import OperationsSettings
from uvr_core.settings import Settings
from uvr_core.terms import DOMAINS, Domain
from uvr_core.two_tower.settings import CollectionSettings

MAX_CONFIG_BYTES = 1_000_000


class WindowSettings(Settings):
    """The ranker's split. A window widens by whole days until every domain has its trial sessions."""

    train_days: PositiveInt = 28
    validation_days: PositiveInt = 1
    test_days: PositiveInt = 1
    train_trials: NonNegativeInt = 10_000
    holdout_trials: NonNegativeInt = 300
    max_train_days: PositiveInt = 180
    max_holdout_days: PositiveInt = 14


class Config(Settings):
    recipe: Recipe = "default"
    seed: int = Field(default=0, ge=0, lt=2**31)
    timezone: str
    domains: tuple[Domain, ...] = Field(default=DOMAINS, min_length=1)
    delivery_radius_km: PositiveFloat = 10.0  # for stores that state none
    history_lag: Literal["live", "daily"] = "live"

    store_features: tuple[str, ...] = ()
    slate_features: tuple[str, ...] = ()
    static_store_columns: tuple[str, ...] = ()

    # Classifier checkpoints across the ranker's training days. 0 is the paper's single, in-sample classifier.
    walk_forward_slices: NonNegativeInt = 4
    # The classifier trains from scratch once in so many days, and is continued on the others.
    full_training_days: int = Field(default=7, ge=1, le=28)

    data: DataSettings = DataSettings()
    windows: WindowSettings = WindowSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    ranker: RankerSettings = RankerSettings()
    collections: CollectionSettings = CollectionSettings()
    gate: GateSettings = GateSettings()
    operations: OperationsSettings = OperationsSettings()

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            Clock(name).today()
        except (KeyError, ValueError, OSError):
            raise ValueError("not an IANA time zone, such as Europe/Helsinki") from None
        return name

    @property
    def unchanging_store_columns(self) -> set[str]:
        return {"price_level", *self.static_store_columns}

    @property
    def warm_starts(self) -> bool:
        return self.full_training_days > 1 and self.walk_forward_slices > 0

    @property
    def clock(self) -> Clock:
        return Clock(self.timezone)


def load_config(data: str, country: str, path: str | None = None) -> Config:
    """The settings of `country` from `path`, or from `DATA/uvr.yaml` if that exists."""
    document, source = read_config_file(data, path)
    return resolve_config(document, country, source)


def read_config_file(data: str, path: str | None = None) -> tuple[dict[str, Any], str]:
    """The config file's content, and its name for messages."""
    uri = path or f"{data.rstrip('/')}/uvr.yaml"
    source = without_credentials(uri, uri)
    with reaching(source, uri):
        try:
            with fsspec.open(uri, "rb") as file:
                content = file.read(MAX_CONFIG_BYTES + 1)
        except (FileNotFoundError, NotADirectoryError):
            if path:
                raise ConfigError(f"{source}: no such config file") from None
            return {}, "the config"
    if len(content) > MAX_CONFIG_BYTES:
        raise ConfigError(f"{source}: a config file holds at most {MAX_CONFIG_BYTES:,} bytes")
    try:
        return _mapping(yaml.safe_load(content), source), source
    except (yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"{source}: not a YAML file: {error}") from None


def resolve_config(document: dict[str, Any], country: str, source: str = "the config") -> Config:
    """Applies the recipe and the country's overrides to a config file's content."""
    check_country_code(country)
    overrides = _mapping(document.get("countries"), f"{source}: countries")
    for code in overrides:
        check_country_code(code, f"{source}: countries: ")
    shared = {key: value for key, value in document.items() if key != "countries"}
    own = _merge(shared, _mapping(overrides.get(country), f"{source}: countries.{country}"))
    if "timezone" not in own:
        if country not in packaged_timezones():
            raise ConfigError(
                f"{source}: {country} needs a time zone. Add `countries: {{{country}: {{timezone: Area/City}}}}`."
            )
        own["timezone"] = packaged_timezones()[country]
    try:
        return Config.model_validate(_merge(RECIPES.get(str(own.get("recipe")), {}), own))
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(problem)}" for problem in error.errors())
        raise ConfigError(f"{source}: bad settings for {country}:{problems}") from None


def check_country_code(code: object, prefix: str = "") -> None:
    """A code becomes part of paths, model names and search filters, so its alphabet is small."""
    if not isinstance(code, str) or not re.fullmatch(r"[A-Z][A-Z0-9_]{1,15}", code):
        raise ConfigError(f"{prefix}{code!r} is not a country code: use capitals, digits and _, such as 'FIN'")


def _mapping(value: object, where: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise ConfigError(f"{where}: expected `key: value` settings")
    return value or {}


def _merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_sections = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_sections else value
    return merged


def _describe(problem: Any) -> str:
    unknown = problem["type"] in ("extra_forbidden", "unexpected_keyword_argument")
    return f"{'.'.join(map(str, problem['loc']))}: {'unknown setting' if unknown else problem['msg']}"

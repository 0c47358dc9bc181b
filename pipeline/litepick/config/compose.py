"""Composes conf/ with the choices in params.yaml."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BeforeValidator, ConfigDict

from litepick.config.base import Settings
from litepick.config.settings import ProjectSettings, validate
from litepick.config.yamlfile import read_yaml
from litepick.core import layout
from litepick.core.errors import ConfigError, suggest

# DVC reads some of these from params.yaml itself, so they are set there and never through `overrides`.
CHOICES = ("variants", "coreml", "targets", "platforms", "policy", "measure")
# A name becomes part of a DVC stage's name, a path and a shell command.
_VALID_NAME = re.compile(r"\w[\w -]*")
_LISTED_GROUPS = ("variant", "coreml", "target")

Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])]


class Params(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    model: dict[str, Any] = {}
    variants: Names = []
    coreml: Names = ["mlmodel"]
    targets: Names = []
    platforms: Names = ["android", "ios"]
    policy: str = "fastest"
    measure: str = "full"
    overrides: Names = []


@dataclass(frozen=True)
class Composed:
    settings: ProjectSettings
    # These map each name in conf/ to its spelling in params.yaml, which DVC uses to name the stage and its files.
    variant_keys: dict[str, str]
    target_keys: dict[str, str]


def read_params() -> DictConfig:
    if not layout.PARAMS.is_file() or not layout.CONF.is_dir():
        raise ConfigError(
            "This folder has no params.yaml and conf/. Go to the project's folder, "
            "or make one with `litepick init DIR --model FILE`."
        )
    return read_yaml(layout.PARAMS)


def defined_names(group: str) -> list[str]:
    """Returns the names of the files in a folder of conf/, such as `variant`, without their suffixes."""
    return [file.stem for file in _conf_files() if file.parent == layout.CONF / group]


def compose(values: DictConfig) -> Composed:
    params = validate(Params, OmegaConf.to_container(values), str(layout.PARAMS))
    if not params.variants:
        raise ConfigError("params.yaml lists no variants. Start with `variants: [fp32]`.")
    typed = (params.variants, params.coreml, params.targets)
    keys = {group: _defined_names_for(group, names) for group, names in zip(_LISTED_GROUPS, typed, strict=True)}
    if shared := keys["variant"].keys() & keys["coreml"].keys():
        raise ConfigError(f"{min(shared)!r} names both a variant and a Core ML variant. Rename one of the files.")
    defaults = [
        "config",
        *(f"{group}/{name}@{group}.{name}" for group, names in keys.items() for name in names),
        {"policy": _defined_name_for("policy", params.policy)},
        {"measure": _defined_name_for("measure", params.measure)},
        "_self_",
    ]
    primary = {"defaults": defaults, "model": params.model, "platforms": params.platforms}
    overrides = [override for text in params.overrides if (override := _override_for_hydra(text, keys))]
    settings = validate(ProjectSettings, _run_hydra(primary, overrides))
    if not settings.platforms and not settings.target:
        raise ConfigError("params.yaml lists no platforms and no targets. Start with `platforms: [android, ios]`.")
    return Composed(settings, keys["variant"], keys["target"])


def parse_override(text: str) -> Override:
    key, equals, value = (part.strip() for part in text.partition("="))
    # Hydra needs quotes around a value with accents, `?`, `=` or brackets, which paths and URIs often have. So the
    # value is tried as it was typed, and then in quotes.
    quoted = QuotedString(value, Quote.single).with_quotes()
    for attempt in (f"{key}={value}", f"{key}={quoted}") if equals else (key,):
        try:
            override = OverridesParser.create().parse_override(attempt)
        except HydraException:
            continue
        if override.is_sweep_override():
            raise ConfigError(f"{text!r} gives several values. For a list write {key}=[{value}]; quote other commas.")
        return override
    raise ConfigError(f"{text!r} is not an override. Write it as key=value, such as policy.budget_ms=16.")


def _conf_files() -> list[Path]:
    files = sorted(file for pattern in ("*.yaml", "*.yml") for file in layout.CONF.rglob(pattern))
    return [file for file in files if not file.name.startswith(".")]


def _defined_name_for(group: str, typed: str) -> str:
    """Returns the name of the file in conf/ that the user means by `typed`, whatever its letter case."""
    names = defined_names(group)
    matches = [typed] if typed in names else [name for name in names if name.lower() == typed.lower()]
    if not matches:
        raise ConfigError(f"There is no {group} {typed!r} in conf/{group}/. {suggest(typed, names)}")
    if not _VALID_NAME.fullmatch(matches[0]):
        raise ConfigError(f"Rename the {group} {typed!r}: a name may hold letters, digits, spaces, `_` and `-`.")
    return matches[0]


def _defined_names_for(group: str, typed: list[str]) -> dict[str, str]:
    """Returns the name of each file in conf/ that `typed` lists, mapped to the way that it was typed."""
    keys: dict[str, str] = {}
    for key in typed:
        name = _defined_name_for(group, key)
        if name in keys:
            raise ConfigError(f"params.yaml lists the {group} {name!r} twice. Remove one.")
        keys[name] = key
    return keys


def _override_for_hydra(text: str, chosen: dict[str, dict[str, str]]) -> str | None:
    """Returns the override as Hydra needs it, or None if it is for a variant or a target that this run leaves out."""
    override = parse_override(text)
    group, *rest = override.key_or_group.split(".")
    if group in ("policy", "measure") and not rest and isinstance(override.value(), str):
        return f"{group}={_defined_name_for(group, str(override.value()))}"
    if group in CHOICES and group != "platforms" and not rest:
        raise ConfigError(f"{text!r} is not allowed under `overrides`. Set `{group}:` in params.yaml itself.")
    if group in chosen and rest:
        rest[0] = _defined_name_for(group, rest[0])
        if rest[0] not in chosen[group]:
            return None
    if group == "delegate" and rest:
        rest[0] = rest[0].lower()
    key = ".".join([group, *rest])
    # `++` lets Hydra set a key that the file does not mention. Validation still refuses a key that does not exist.
    return f"~{key}" if override.is_delete() else f"++{key}={override.get_value_element_as_str()}"


def _run_hydra(primary: dict[str, Any], overrides: list[str]) -> Any:
    # The files are read here and handed to Hydra, whose own reader refuses some encodings and has no limit on size.
    store = ConfigStore.instance()
    for file in _conf_files():
        group = file.parent.relative_to(layout.CONF).as_posix()
        store.store(file.stem, read_yaml(file), group=None if group == "." else group)
    try:
        store.store("litepick_params", primary)
        with hydra.initialize(config_path=None, version_base="1.3"):
            return OmegaConf.to_container(hydra.compose("litepick_params", overrides), resolve=True)
    except (HydraException, OmegaConfBaseException) as error:
        cause = " ".join(str(error).partition("Config search path")[0].split())
        raise ConfigError(f"conf/ and params.yaml cannot be combined: {cause}") from error

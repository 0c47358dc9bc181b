"""Records the overrides of `litepick run` in params.yaml, so that git and a later `dvc repro` see them."""

from collections.abc import Sequence
from typing import Any

from omegaconf import OmegaConf

from litepick.config.compose import CHOICES, Composed, Params, compose, parse_override, read_params
from litepick.config.settings import validate
from litepick.config.yamlfile import parse_yaml
from litepick.core import layout
from litepick.core.errors import ConfigError
from litepick.core.files import read_text, write_atomically
from litepick.core.redact import redact
from litepick.project.params_file import with_values

_LISTS = ("variants", "coreml", "targets", "platforms")


def record(overrides: Sequence[str]) -> Composed:
    """Returns the new settings, and writes params.yaml only if they are valid. `~key` removes a recorded override."""
    params = read_params()
    if not overrides:
        return compose(params)
    recorded = {_key(text): text for text in validate(Params, OmegaConf.to_container(params), "params.yaml").overrides}
    values: dict[str, Any] = {}
    for text in overrides:
        if redact(text) != text and "${" not in text:
            raise ConfigError(
                f"{_key(text)} holds a credential, and params.yaml goes into git. "
                f"Put it in an environment variable, and pass '{_key(text)}=${{oc.env:NAME}}'."
            )
        override = parse_override(text)
        key, value = override.key_or_group, override.value()
        was_recorded = recorded.pop(key, None)
        if override.is_delete():
            if was_recorded is None:
                raise ConfigError(f"params.yaml has no override of {key} to remove.")
        elif key in _LISTS and not isinstance(value, list):
            values[key] = [] if value is None else [value]
        elif key in CHOICES or key.startswith("model."):
            values[key] = value
        else:
            recorded[key] = text
    edited = with_values(read_text(layout.PARAMS), {**values, "overrides": list(recorded.values())})
    composed = compose(parse_yaml(edited, layout.PARAMS))
    write_atomically(layout.PARAMS.resolve(), edited)
    return composed


def _key(override: str) -> str:
    return override.partition("=")[0].strip("+~ ")

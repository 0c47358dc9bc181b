"""The one place where settings files are read."""

from pathlib import Path

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from litepick.core.errors import ConfigError
from litepick.core.files import read_text

MAX_BYTES = 2**20
MAX_NESTING_DEPTH = 20
MAX_VALUES = 20_000


def read_yaml(path: Path) -> DictConfig:
    if path.stat().st_size > MAX_BYTES:
        raise ConfigError(f"{path} is over the limit of {MAX_BYTES >> 20} MB for a settings file.")
    return parse_yaml(read_text(path), path)


def parse_yaml(text: str, path: Path) -> DictConfig:
    try:
        top_node = _check_limits(text, path)
        if not isinstance(top_node, yaml.MappingStartEvent | None):
            raise ConfigError(f"{path} must hold `key: value` lines, with a space after each colon.")
        values = OmegaConf.create(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabs = " Indent with spaces, not tabs." if "\t" in "".join(text.split("\n")[line - 1 : line]) else ""
        raise ConfigError(f"{path}, line {line}, is not valid YAML: {error.problem}.{tabs}") from error
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise ConfigError(f"{path} cannot be read: {str(error).splitlines()[0]}") from error
    assert isinstance(values, DictConfig)
    return values


def _check_limits(text: str, path: Path) -> yaml.NodeEvent | None:
    """Raises if the text is nested too deeply or holds too many values, and otherwise returns its top node.

    It counts the values without building them, since a few nested aliases can stand for billions of values.
    """
    top, count = None, 0
    open_collections: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.NodeEvent):
            top = top or event
            count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            sizes[anchor] = count - start + 1
        if len(open_collections) > MAX_NESTING_DEPTH or count > MAX_VALUES:
            raise ConfigError(f"{path} is over the limit of {MAX_NESTING_DEPTH} levels or {MAX_VALUES:,} values.")
    return top

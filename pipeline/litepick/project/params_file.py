"""Edits params.yaml, keeping its comments and order."""

import io
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML


def with_values(text: str, values: Mapping[str, Any]) -> str:
    """Returns the YAML text with these values set. `values` has dotted keys, such as `model.path`."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096  # wide enough that no line is wrapped
    yaml.representer.add_representer(type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null"))
    params = yaml.load(text) or {}
    for key, value in values.items():
        *parents, last = key.split(".")
        holder = params
        for parent in parents:
            if not isinstance(holder.get(parent), dict):
                holder[parent] = {}
            holder = holder[parent]
        if isinstance(holder.get(last), list) and isinstance(value, list):
            holder[last].clear()  # editing the list in place keeps its YAML style
            holder[last].extend(value)
            if not value:  # after a comment, an empty block would be written as `[]` on a line of its own
                holder[last].fa.set_flow_style()
        else:
            holder[last] = value
    edited = io.StringIO()
    yaml.dump(params, edited)
    return edited.getvalue()

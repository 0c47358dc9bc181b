"""The targets that `litepick devices` looks for."""

import contextlib

from litepick.config.compose import compose, defined_names, read_params
from litepick.config.settings import ProjectSettings
from litepick.core import layout
from litepick.project.template import TEMPLATE


def with_every_target() -> ProjectSettings:
    """Returns the settings with every target in conf/target/. Outside a project, they are those of a new project."""
    in_project = layout.PARAMS.is_file() and (layout.CONF / "target").is_dir()
    with contextlib.chdir("." if in_project else TEMPLATE):
        params = read_params()
        params.targets = defined_names("target")
        return compose(params).settings

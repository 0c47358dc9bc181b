"""Composes the settings, and writes each stage's file in build/config."""

from litepick.bundle.links import check_links
from litepick.core import layout
from litepick.dvc_support.stage_configs import write_stage_configs


def run() -> None:
    write_stage_configs()
    check_links(layout.DIST)

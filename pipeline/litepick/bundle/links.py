"""Links from dist/ into an app. DVC does not look behind a platform's folder that is a link."""

from pathlib import Path
from typing import get_args

from litepick.core import layout
from litepick.core.errors import LitepickError, ManifestError
from litepick.records.names import Platform

# While this file is in dist/, DVC finds the folder changed and runs `publish`, which removes it.
OUTDATED_NAME = ".litepick-outdated"


def check_links(dist: Path) -> None:
    """Has the bundle published again if a link leads to a folder that lacks it, as after a checkout in the app."""
    links = [link for platform in get_args(Platform) if (link := dist / platform).is_symlink()]
    # DVC fails on a link that leads nowhere.
    for link in (link for link in (dist, *links) if link.is_symlink() and not link.exists()):
        if not (target := link.parent / link.readlink()).parent.is_dir():
            raise LitepickError(f"{link} leads to {link.readlink()}, whose parent does not exist. Mend the link.")
        target.mkdir()
    if not links or not (dist / layout.SCHEMA_NAME).exists():
        return

    from litepick.bundle.verify import verify

    try:
        verify(dist)
    except ManifestError:
        (dist / OUTDATED_NAME).touch()

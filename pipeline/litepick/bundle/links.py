"""Checks the links from dist/ into an app, because DVC does not look inside a platform's folder that is a link."""

from pathlib import Path
from typing import get_args

from litepick.core import layout
from litepick.core.errors import LitepickError, ManifestError
from litepick.records.names import Platform

# While this file is in dist/, DVC finds the folder changed and runs `publish`, which removes it.
OUTDATED_NAME = ".litepick-outdated"


def check_links(dist: Path) -> None:
    """Makes DVC publish again if a linked folder lacks the bundle, as it may after a checkout in the app."""
    links = [link for platform in get_args(Platform) if (link := dist / platform).is_symlink()]
    # DVC fails on a dangling link, so create the folder that it points to.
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

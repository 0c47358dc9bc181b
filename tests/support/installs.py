"""Installs litepick outside its checkout. Its libraries are borrowed from the running environment, to save time."""

import subprocess
import sys
import sysconfig
from pathlib import Path

# The commit of each earlier release, in this repository's history.
RELEASES = {"0.1.0": "d9b8836", "0.2.0": "d1ad090"}
# What those releases need, and today's environment may lack.
_LIBRARIES_OF_EARLIER_RELEASES = ["ai-edge-quantizer==0.10.0"]


def install(requirement, folder, libraries=()):
    """Installs litepick and any `libraries` in a new environment, and returns the path of its `litepick` command."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    uv = [sys.executable, "-m", "uv", "pip", "install", "-q", "--no-deps", "--python", folder / "bin/python"]
    subprocess.run([*uv, "--compile-bytecode", requirement, *libraries], check=True)
    # Python searches a folder that a .pth file names, but does not read that folder's own .pth files. So the new
    # environment gets the libraries, and not the editable install of this checkout.
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/litepick"


def install_release(version, folder):
    """Installs an earlier release from the git history, and returns the path of its `litepick` command."""
    repository = Path(__file__).parents[2]
    return install(f"git+{repository.as_uri()}@{RELEASES[version]}", folder, _LIBRARIES_OF_EARLIER_RELEASES)

"""Says what an ONNX source needs installed, without importing any of it."""

import importlib.util
import re
import shlex

from litepick.sources.environment import library_versions

CONVERTER = "onnx2tf==2.6.9"
# The `~` stays in the project's settings, so that they also hold in other clones and in CI.
CONVERTER_FOLDER = "~/onnx2tf"
_CONVERTER_LIBRARIES = ("onnx2tf", "onnxsim")  # in the environment that `model.python` names
_OWN_LIBRARIES = ("onnx", "onnxruntime")
_OLDEST_CONVERTER = (2, 6)


def suggested_setting() -> str:
    """Returns the override that names the environment that `what_to_install` tells the user to make."""
    return f"model.python={CONVERTER_FOLDER}"


def installed_versions(python: str | None) -> dict[str, str | None]:
    """Returns the version of each library that a conversion depends on. `python` is the value of `model.python`."""
    return library_versions(_CONVERTER_LIBRARIES, python) | library_versions(_OWN_LIBRARIES, None)


def what_to_install(python: str | None) -> str | None:
    """Returns a message with the commands that install whatever is missing, or None if nothing is.

    `python` is the value of `model.python`.
    """
    steps = []
    if not all(map(importlib.util.find_spec, _OWN_LIBRARIES)):
        steps.append("Reading an ONNX model needs onnx and onnxruntime. Run `pip install 'litepick[onnx]'`.")
    if problem := _converter_problem(python):
        steps.append(
            f"{problem} That converter needs Python 3.12, and other versions of several libraries than litepick does. "
            "Make an environment for it, and name that in the project:\n"
            f"    python3.12 -m venv {CONVERTER_FOLDER}\n"
            f"    {CONVERTER_FOLDER}/bin/pip install {CONVERTER}\n"
            f"    litepick run {shlex.quote(suggested_setting())}"
        )
    return "\n".join(steps) or None


def _converter_problem(python: str | None) -> str | None:
    environment = f"model.python: {python}" if python else "This environment"
    version = library_versions(["onnx2tf"], python)["onnx2tf"]
    if version is None:
        return f"{environment} has no onnx2tf, which converts ONNX models."
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_CONVERTER:
        cause = ", which is what pip installs on a Python before 3.12" if version.startswith("1.") else ""
        return f"{environment} has onnx2tf {version}{cause}, and that is too old."
    return None

"""The manifest."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from litepick.bundle.loaders.python import Json, LoadError
from litepick.bundle.loaders.python.entry_points import _DECODE
from litepick.bundle.loaders.python.machine import _condition_holds, _os_build, _platform_name

_SCHEMA_VERSIONS = (1, 2)


class _Shipped:
    """A shipped bundle: its folder, and the parts of its manifest that apply to this machine."""

    def __init__(self, folder: str | Path, state: str | Path | None, app_version: str) -> None:
        self.folder, self._app_version = Path(folder), app_version
        # Path.expanduser raises for a user who has no home folder, and this function does not.
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        self.state_folder = Path(state or Path(cache, "litepick", "steps"))
        file = self.folder / "manifest.json"
        try:
            self.manifest = _read_manifest(file)
            self.labels: list[str] | None = self.manifest["model"].get("labels")
            self.plan = _own_plan(self.manifest)
            device_class = _device_class(self.plan)
            self.device_class: str | None = device_class["name"] if device_class else None
            self.chain: list[Json] = (device_class or self.plan)["chain"]
            # A device class never inherits the platform's trials, because one of them may be denied on its machines.
            self.trials: list[Json] = (device_class or self.plan).get("trials") or []
            self.generation: Json = self.manifest["model"].get("generation") or {}
            decode = self.plan["entry_points"][_DECODE] if self.generation else {}
            self.decode_chain: list[Json] = (_device_class(decode) or decode).get("chain", [])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise LoadError(f"Cannot read {file} as a litepick manifest: {error!r}") from error

    def state_file(self, *subject: Any) -> Path:
        """Returns the file that keeps what is known about `subject`.

        The name also depends on the OS, LiteRT and the app's version, so a change to any of them starts afresh.
        """
        litert_version = None
        with suppress(ImportError):  # if LiteRT is missing, each step reports that when it starts
            import ai_edge_litert

            litert_version = ai_edge_litert.__version__
        key = [*subject, [_os_build(), litert_version, self._app_version]]
        return self.state_folder / hashlib.sha256(json.dumps(key).encode()).hexdigest()


def _read_manifest(file: Path) -> Json:
    manifest: Json = json.loads(file.read_bytes())
    if (version := manifest["schema_version"]) not in _SCHEMA_VERSIONS:
        raise LoadError(
            f"{file} has schema version {version}, and this loader reads up to version {_SCHEMA_VERSIONS[-1]}. "
            "Use the loader that came with it."
        )
    return manifest


def _own_plan(manifest: Json) -> Json:
    name = _platform_name()
    plan: Json | None = manifest["platforms"].get(name)
    if plan is None:
        raise LoadError(f"The manifest has no plan for {name}. Add {name} to `platforms` in params.yaml.")
    return plan


def _device_class(plan: Json) -> Json | None:
    """Returns the first of the plan's device classes that matches this machine, if any does."""
    device_classes: list[Json] = plan.get("device_classes", [])
    for device_class in device_classes:
        if all(_condition_holds(condition, wanted) for condition, wanted in device_class["match"].items()):
            return device_class
    return None

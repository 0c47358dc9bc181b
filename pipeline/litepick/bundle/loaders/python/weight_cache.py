"""XNNPACK's weight cache: a file of packed weights, which all signatures share and later loads only map.

XNNPACK does not check that the file belongs to the model or that its weights are whole. So a cache is built under
another name, passes the self-check, and is then named after its checksum.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

from litepick.bundle.loaders.python import Json, LoadError
from litepick.bundle.loaders.python.checksums import _checksum
from litepick.bundle.loaders.python.engine import _Engine
from litepick.bundle.loaders.python.history import _History, _history_file
from litepick.bundle.loaders.python.machine import _processor_features
from litepick.bundle.loaders.python.manifest import _Shipped

_MIN_BYTES_TO_CACHE = 4 * 2**20  # fewer weights are packed as quickly as a cache is checked and opened
_MAX_CACHE_GROWTH = 8  # 4-bit weights may be packed as floats
_OWNER_FILE = "bundle"  # holds the path of the bundle whose cache is beside it
_MAX_BUILD_SECONDS = 300
# This runs in a child process, because it can end the process. XNNPACK aborts if a write fails or if it cannot name a
# weight, and CompiledModel loads a library that crashes on older Arm cores, such as those of a Raspberry Pi 4.
_BUILD_PROGRAM = """
import sys
file, cache, threads, *sys.path = sys.argv[1:]
from ai_edge_litert.compiled_model import CompiledModel, CpuOptions, HardwareAccelerator, Options
on_cpu = CpuOptions(num_threads=int(threads), xnnpack_weight_cache_path=cache)
CompiledModel.from_file(file, options=Options(HardwareAccelerator.CPU, cpu_options=on_cpu))
"""


class _WeightCache:
    """The cache of one step. Each bundle has a folder for it, which holds only the newest cache."""

    def __init__(self, shipped: _Shipped, step: Json, artifact: Json) -> None:
        self._shipped, self._step, self._artifact = shipped, step, artifact
        self._owner = os.fsencode(shipped.folder.absolute())
        self._folder = shipped.state_folder / "xnnpack-caches" / hashlib.sha256(self._owner).hexdigest()

    def start(self) -> _Engine | None:
        """Returns the step's engine, which has passed the self-check, or None if the step must do without a cache.

        The cache has a history of its own. So its crashes and failures ban the cache, and never the step.
        """
        if self._step["delegate"] != "xnnpack":
            return None
        if not self._is_useful():
            self._clear()
            return None
        # Packing depends on the processor, and machines may share a home folder.
        step_key = _history_file(self._shipped, self._step, self._artifact).name
        history_file = self._shipped.state_file("weight cache", step_key, _processor_features())
        with closing(_History(history_file, lock=True, sync=False)) as history:
            if history.crashes or history.ban_reason:
                self._clear()
            if history.ban_reason:
                return None
            with history.attempt():
                try:
                    return self._open_existing(history_file.name) or self._build(history_file.name)
                except OSError:
                    self._clear()  # the disk may have room at the next load
                except Exception as error:  # noqa: BLE001 - the Interpreter runs models that CompiledModel refuses
                    self._clear()
                    history.self_check_failure = repr(error)
        return None

    def _is_useful(self) -> bool:
        model = self._shipped.manifest["model"]
        # Only the Interpreter keeps a state or a context in place, and only a self-check can vouch for a new cache.
        if model.get("stateful") or model.get("generation") or not self._artifact.get("self_check"):
            return False
        # XNNPACK cannot cache the weights that it converts to fp16. A frozen app has no Python to build a cache with.
        if self._artifact.get("fp16_arithmetic") or "python" not in Path(sys.executable or "").name.lower():
            return False
        signatures = 1 + len(self._artifact.get("entry_points") or {})
        return signatures * int(self._artifact["bytes"]) >= _MIN_BYTES_TO_CACHE

    def _open(self, file: Path) -> _Engine:
        return _Engine(self._shipped, self._step, self._artifact, weight_cache=file)

    def _open_existing(self, key: str) -> _Engine | None:
        whole = (file for file in self._folder.glob(f"{key}-*") if file.name == f"{key}-{_checksum(file)}")
        return next(map(self._open, whole), None)

    def _build(self, key: str) -> _Engine | None:
        self._clear()
        self._clear_those_of_deleted_bundles()
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / _OWNER_FILE).write_bytes(self._owner)
        if shutil.disk_usage(self._folder).free < _MAX_CACHE_GROWTH * self._artifact["bytes"]:
            return None
        draft = self._folder / f"draft-{os.urandom(8).hex()}"
        arguments = [self._shipped.folder / self._artifact["path"], draft, self._step["options"]["threads"], *sys.path]
        command = [sys.executable, "-c", _BUILD_PROGRAM, *map(str, arguments)]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_MAX_BUILD_SECONDS, check=True)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        engine = self._open(draft)
        if failure := engine.self_check():
            raise LoadError(failure)
        draft.rename(self._folder / f"{key}-{_checksum(draft)}")
        return engine

    def _clear(self) -> None:
        """A process that has a cache open keeps it, because the file is only unlinked."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def _clear_those_of_deleted_bundles(self) -> None:
        for file in self._folder.parent.glob(f"*/{_OWNER_FILE}"):
            with suppress(OSError):
                if not Path(os.fsdecode(file.read_bytes())).exists():
                    shutil.rmtree(file.parent)

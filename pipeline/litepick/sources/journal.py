"""Records the steps of a conversion, so that a later run can replay them without loading a training framework.

Each step is recorded with a hash of its arguments. A replay must ask for the same steps, with the same arguments and
in the same order, because a loaded model may keep state from one step to the next.
"""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from litepick.core.files import files_under
from litepick.records.base import Record

R = TypeVar("R", bound=Record)


class NotRecorded(Exception):
    """A replay was asked for a step that the journal does not have, or one of the step's files is lost or damaged."""


class RecordedStep(NamedTuple):
    request_hash: str
    result: str  # the returned record, as JSON
    files: dict[str, str]  # the MD5 of each file that the step wrote, by its path


class Journal(Protocol):
    def step(self, result_type: type[R], arguments: object, outputs: Sequence[Path], run: Callable[[], R]) -> R:
        """Returns what `run` returns, and leaves the files that `run` writes in the files and folders `outputs`.

        The `repr` of `arguments` must show everything that the caller can vary, including the hashes of input files.
        """


class Recorder:
    """Runs each step, and records it."""

    def __init__(self) -> None:
        self.steps: list[RecordedStep] = []

    def step(self, result_type: type[R], arguments: object, outputs: Sequence[Path], run: Callable[[], R]) -> R:
        result = run()
        files = [output for output in outputs if output.is_file()]
        files += [output / name for output in outputs for name in files_under(output)]
        request_hash = _request_hash(result_type, arguments, outputs)
        self.steps.append(RecordedStep(request_hash, result.model_dump_json(), {str(f): _md5(f) for f in files}))
        return result


class Replayer:
    """Runs no step. It restores each step's recorded result and files, or raises `NotRecorded`."""

    def __init__(self, steps: Iterable[RecordedStep], copies: dict[str, Path]) -> None:
        """`copies` gives a stored copy of each recorded file, by its MD5."""
        self._steps = iter(steps)
        self._copies = copies

    def step(self, result_type: type[R], arguments: object, outputs: Sequence[Path], run: Callable[[], R]) -> R:
        step = next(self._steps, None)
        if step is None or step.request_hash != _request_hash(result_type, arguments, outputs):
            raise NotRecorded
        for name, md5 in step.files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._copies[md5], name)
            if _md5(Path(name)) != md5:
                raise NotRecorded
        return result_type.model_validate_json(step.result)


def _request_hash(result_type: type[Record], arguments: object, outputs: Sequence[Path]) -> str:
    return hashlib.sha256(ascii([result_type.__name__, arguments, outputs]).encode()).hexdigest()


def _md5(path: Path) -> str:
    """DVC's cache names its files by this hash."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()

"""Reading and writing a record as JSON."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, ValidationError

from litepick.core.deferred import DeferredModel
from litepick.core.errors import ManifestError
from litepick.core.files import write_atomically

MAX_RECORD_BYTES = 64 * 2**20


class Record(DeferredModel):
    """Unknown fields are ignored, and a new field needs a default: stored files must open in later releases."""

    model_config = ConfigDict(frozen=True, extra="ignore", allow_inf_nan=False)

    @classmethod
    def read(cls, path: Path, decode: Callable[[bytes], str] | None = None) -> Self:
        """Reads plain UTF-8. Give `decode` for a file that a user's program wrote."""
        try:
            if path.stat().st_size > MAX_RECORD_BYTES:
                raise ManifestError(f"{path} is over the limit of {MAX_RECORD_BYTES >> 20} MB.")
            content = path.read_bytes()
        except OSError as error:
            raise ManifestError(f"Cannot read {path}: {error.strerror}.") from error
        return cls.parse(decode(content) if decode else content, str(path))

    @classmethod
    def parse(cls, text: str | bytes, origin: str) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            problem = f"{where}: {first['msg']}" if where else first["msg"]
            raise ManifestError(f"{origin} is not a valid {cls.__name__} file: {problem}.") from error

    def write(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=2) + "\n")

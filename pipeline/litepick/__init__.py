"""The public Python API is `inspect`, `verify` and `LitepickError`. Every submodule is private."""

from os import PathLike
from pathlib import Path
from typing import Any

from litepick.core.errors import LitepickError

__all__ = ["LitepickError", "inspect", "verify"]
__version__ = "0.3.0"


def inspect(
    model: str | PathLike[str], *, api_level: int | None = None, signature: str | None = None
) -> dict[str, Any]:
    """Predicts how much of a .tflite each delegate takes. The result is what `litepick inspect --json` prints."""
    from litepick.backends.inspection import inspect as inspect_model
    from litepick.variants.rewrite.preview import preview

    return inspect_model(Path(model), api_level=api_level, signature=signature, mend=preview).as_json()


def verify(manifest: str | PathLike[str]) -> dict[str, Any]:
    """Checks a manifest's schema and every file's hash, and returns its contents."""
    from litepick.bundle import verify as checks

    return checks.verify(Path(manifest)).model_dump(mode="json")

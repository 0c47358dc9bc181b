"""Checks that a model's files are on disk and hold the model itself, whatever its format."""

import re
import stat
from collections.abc import Iterable
from pathlib import Path

from litepick.core.errors import ModelError

MAX_MODEL_BYTES = 4 * 2**30
_HEAD_BYTES = 4096

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_LFS_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/")
_DVC_POINTER = re.compile(rb"^outs:\s*\n(\s*#.*\n)*\s*- +\w+:", re.MULTILINE)
_WEB_PAGE = re.compile(rb"<(!doctype|html|head|\?xml|!--)", re.IGNORECASE)


def check_model_files(model: Path, files: Iterable[Path]) -> None:
    """Raises `ModelError` if one of the model's files is unreadable or a placeholder, or if the model is too large."""
    size = 0
    for file in files:
        _reject_placeholder(read_head(file), file)
        size += file.stat().st_size
    if size > MAX_MODEL_BYTES:
        raise ModelError(
            f"{model} has {size / 2**30:.1f} GB, and the limit for a model is {MAX_MODEL_BYTES >> 30} GB. "
            "Split the model, or store its weights in fewer bits."
        )


def read_head(path: Path) -> bytes:
    """Returns enough of the start of a model's file to tell its format, or raises `ModelError`."""
    try:
        # Opening a named pipe would block until something writes to it.
        if not stat.S_ISREG(path.stat().st_mode):
            raise ModelError(f"{path} is not a regular file. Save the model to disk and give that path.")
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except FileNotFoundError:
        is_tracked = Path(f"{path}.dvc").exists()
        next_step = "DVC tracks it, so run `dvc pull`" if is_tracked else "Check the path"
        raise ModelError(f"{path} does not exist. {next_step}.") from None
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error


def _reject_placeholder(head: bytes, path: Path) -> None:
    """Raises `ModelError` for the files that an incomplete checkout or a failed download leaves in a model's place."""
    if not head:
        raise ModelError(f"{path} is empty. Copy, download or export it again.")
    if b"\0" in head:  # The placeholders below are all text, and this file is binary.
        return
    text = head.removeprefix(_BYTE_ORDER_MARK).lstrip()
    if _LFS_POINTER.match(text):
        raise ModelError(f"{path} is a Git LFS pointer, not the model itself. Run `git lfs pull`.")
    if _DVC_POINTER.search(text):
        raise ModelError(f"{path} is a DVC pointer, not the model itself. Run `dvc pull` and give the file it names.")
    if _WEB_PAGE.match(text):
        raise ModelError(f"{path} is a web page (HTML or XML), not a model. Download the raw file instead.")

"""Hashing, reading text as editors save it, and writing without leaving half a file."""

import hashlib
import itertools
import os
import re
from pathlib import Path
from typing import TextIO

_HEAD_BYTES = 2**20
_LITTER = re.compile(r"(?:^|/)(?:\.DS_Store$|Thumbs\.db$|__pycache__/)")


def sha256(path: Path, names: list[str] | None = None) -> str:
    """The hash of a file, or for a folder that of its `sha256sum` listing: of `names`, or of all, sorted."""
    if not path.is_dir():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    listing = "".join(f"{sha256(path / name)}  {name}\n" for name in (files_under(path) if names is None else names))
    return hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest()


def size_in_bytes(path: Path) -> int:
    if path.is_dir():
        return sum((path / name).stat().st_size for name in files_under(path))
    return path.stat().st_size


def files_under(folder: Path) -> list[str]:
    # Data sets are often assembled from links to other folders.
    found = (Path(parent, name) for parent, _, names in os.walk(folder, followlinks=True) for name in names)
    return sorted(file.relative_to(folder).as_posix() for file in found if file.is_file())


def entries_under(folder: Path) -> list[str]:
    """Everything but the folders, as paths from `folder`. A link is listed, and is not followed."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        found += (Path(parent, name) for name in names)
        found += (link for name in folders if (link := Path(parent, name)).is_symlink())
    return sorted(entry.relative_to(folder).as_posix() for entry in found)


def is_litter(name: str) -> bool:
    """Whether the path is that of a cache which a file manager or Python writes by itself."""
    return bool(_LITTER.search(name))


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 with a byte-order mark, or Windows-1252. Every line ends in LF."""
    return _decode(data)[0].replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    return decode_text(path.read_bytes())


def open_text(path: Path) -> TextIO:
    """As `read_text`, for a file too large to read whole. A byte-order mark stays, as U+FEFF."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES:  # end on a whole character, in UTF-8 and in UTF-16
        head = head[: len(head.rstrip(bytes(range(128, 256)))) // 2 * 2]
    return path.open(encoding=_decode(head)[1], errors="replace")


def _decode(data: bytes) -> tuple[str, str | None]:
    if data.isascii():  # spares most stages the import
        return data.decode(), "utf-8"
    from bs4.dammit import UnicodeDammit

    # It takes the first encoding that fits. Detectors that guess from the content misread short texts such as "°C".
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "iso-8859-1"])
    return decoded.unicode_markup or "", decoded.original_encoding


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def new_folder_in(parent: Path, prefix: str) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    folder = next(one for number in itertools.count(1) if not (one := parent / f"{prefix}-{number}").exists())
    folder.mkdir()
    return folder


def cache_folder() -> Path:
    """Shared by all of this user's projects, for downloaded tools."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "litepick"

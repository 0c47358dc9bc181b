"""Hashing, reading text as editors save it, and writing without leaving half a file."""

import hashlib
import io
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

# A fixed order, because detectors that guess from the content misread short texts such as "°C".
_ENCODINGS = ["utf-8", "windows-1252", "iso-8859-1"]
_BLOCK_BYTES = 2**20
_MAX_BLOCK_BYTES = 2 * _BLOCK_BYTES
# A continuation byte in UTF-8, or the second half of a surrogate pair in UTF-16 of either byte order.
_REST_OF_A_CHARACTER = re.compile(rb"[\x80-\xbf]|.?[\xdc-\xdf]", re.DOTALL)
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
    """Decodes text that a user wrote: UTF-8, UTF-16 with a byte-order mark, or Windows-1252. Lines end in LF.

    litepick's own files do not need this, since they are plain UTF-8.
    """
    text, _ = _decode(data)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    return decode_text(path.read_bytes())


def read_lines(path: Path, max_length: int) -> Iterator[str]:
    """Yields the lines of `read_text(path)` without their line ends, and holds only a block of the file in memory.

    A line of more than `max_length` characters may come in pieces, the first of which is longer than that limit.
    """
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    unfinished, encoding = "", None
    for block in _blocks_of(path):
        # Only the first block has the byte-order mark, so each block passes its encoding on to the next.
        text, encoding = _decode(block, encoding)
        *lines, unfinished = (unfinished + line_ends.decode(text)).split("\n")
        yield from lines
        if len(unfinished) > max_length:
            yield unfinished
            unfinished = ""
    if unfinished:
        yield unfinished


def _blocks_of(path: Path) -> Iterator[bytes]:
    """Yields the file in blocks of even length, none of which ends inside a character."""
    with path.open("rb") as file:
        next_pair = b""
        while block := bytearray(next_pair + file.read(_BLOCK_BYTES)):
            while _REST_OF_A_CHARACTER.match(next_pair := file.read(2)) and len(block) < _MAX_BLOCK_BYTES:
                block += next_pair
            yield bytes(block)


def _decode(data: bytes, encoding: str | None = None) -> tuple[str, str | None]:
    """Returns the text, and the first encoding that fits it. A given `encoding` is tried before the others."""
    # These imports take 0.1 s, and an unchanged `dvc repro` decodes nothing.
    import logging

    from bs4.dammit import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns that an empty file "could not be decoded"
    decoded = UnicodeDammit(data, [encoding] if encoding else [], user_encodings=_ENCODINGS)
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

"""Hashes and lists files, reads text as users' editors save it, and writes files atomically."""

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
    """Returns the hash of a file or a folder.

    A folder's hash is that of the listing that `sha256sum` would print for the files in `names`, or by default for all
    of its files in sorted order.
    """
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
    """Returns the sorted paths of all files, relative to `folder`. It follows links, which data sets often use."""
    files = (Path(parent, name) for parent, _, names in os.walk(folder, followlinks=True) for name in names)
    return sorted(file.relative_to(folder).as_posix() for file in files if file.is_file())


def entries_under(folder: Path) -> list[str]:
    """Returns the sorted paths of all files and links, relative to `folder`. It does not follow links."""
    entries: list[Path] = []
    for parent, folders, names in os.walk(folder):
        entries += (Path(parent, name) for name in names)
        entries += (link for name in folders if (link := Path(parent, name)).is_symlink())
    return sorted(entry.relative_to(folder).as_posix() for entry in entries)


def is_litter(name: str) -> bool:
    """Returns whether the path is a cache file that a file manager or Python writes on its own."""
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
        # The first block with a byte-order mark or an accent settles the encoding for the rest of the file.
        if encoding:
            text = block.decode(encoding, errors="replace")
        else:
            text, detected = _decode(block)
            encoding = None if block.isascii() else detected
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


def _decode(data: bytes) -> tuple[str, str | None]:
    """Returns the text, and the first encoding that fits it."""
    # These imports take 0.1 s, and an unchanged `dvc repro` decodes nothing.
    import logging

    from bs4.dammit import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns that an empty file "could not be decoded"
    if not data:  # older releases of the library decode this to "b''"
        return "", None
    decoded = UnicodeDammit(data, user_encodings=_ENCODINGS)
    return decoded.unicode_markup or "", decoded.original_encoding


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def new_folder_in(parent: Path, prefix: str) -> Path:
    """Creates `prefix-1`, or `prefix-2` if that exists, and so on."""
    parent.mkdir(parents=True, exist_ok=True)
    candidates = (parent / f"{prefix}-{number}" for number in itertools.count(1))
    folder = next(candidate for candidate in candidates if not candidate.exists())
    folder.mkdir()
    return folder


def cache_folder() -> Path:
    """Returns the folder for downloaded tools, which all of this user's projects share."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "litepick"

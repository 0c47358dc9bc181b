"""Noticing that a large file has changed, in less time than a hash takes."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from litepick.bundle.loaders.python.manifest import _Shipped

_BLOCK_BYTES = 2**18
_MIN_BYTES_TO_SKIP_HASH = 2**20  # a smaller file is hashed in about a millisecond


def _has_hash(shipped: _Shipped, file: Path, sha256: str) -> bool:
    """Says whether a file has that hash. A large one is hashed again only when its times or its checksum change.

    Any write changes the times, and the checksum notices damage that leaves them as they were.
    """
    status = file.stat()
    if status.st_size < _MIN_BYTES_TO_SKIP_HASH:
        return _sha256(file) == sha256
    stamp = json.dumps([status.st_ino, status.st_mtime_ns, status.st_ctime_ns, _checksum(file)]).encode()
    remembered = shipped.state_file("hashed", str(file.absolute()), sha256)
    with suppress(OSError):
        if remembered.read_bytes() == stamp:
            return True
    if _sha256(file) != sha256:
        return False
    with suppress(OSError):
        remembered.parent.mkdir(parents=True, exist_ok=True)
        remembered.write_bytes(stamp)
    return True


def _sha256(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _checksum(file: Path) -> str:
    """Adds up the 64-bit words of each 4 kB page, and hashes the sums. That finds accidents, but not forgery."""
    digest, pages = hashlib.sha256(), np.zeros((_BLOCK_BYTES // 4096, 512), np.uint64)
    with file.open("rb") as stream:
        # The end of the last block keeps the values of the block before it, which are the same at every reading.
        while size := stream.readinto(pages.data):
            digest.update(size.to_bytes(4, "little") + pages.sum(axis=1).tobytes())
    return digest.hexdigest()

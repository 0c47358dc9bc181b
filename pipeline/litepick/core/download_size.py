"""Works out how large a file is once it is compressed, as an app store sends it."""

import mmap
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from litepick.core.cores import usable_cores
from litepick.core.files import files_under

_LEVEL = 6  # the default of zip, and so of an APK or an IPA
# Deflate looks back only 32 kB, so chunks of this size together take under 0.1% more than the whole would.
_CHUNK_BYTES = 2**21
_SAMPLE_COUNT, _SAMPLE_BYTES = 64, 2**16


def deflated_size(data: bytes | memoryview) -> int:
    return len(zlib.compress(data, _LEVEL, -zlib.MAX_WBITS))


def download_size_of(content: bytes | memoryview, *, estimate: bool = False) -> int:
    """With `estimate`, only 4 MB of larger content are compressed, in evenly spaced pieces."""
    view = memoryview(content)
    if estimate and len(view) > _SAMPLE_COUNT * _SAMPLE_BYTES:
        starts = (number * len(view) // _SAMPLE_COUNT for number in range(_SAMPLE_COUNT))
        middle = (len(view) // _SAMPLE_COUNT - _SAMPLE_BYTES) // 2
        sampled = _total(view[start + middle : start + middle + _SAMPLE_BYTES] for start in starts)
        return sampled * len(view) // (_SAMPLE_COUNT * _SAMPLE_BYTES)
    return _total(view[start : start + _CHUNK_BYTES] for start in range(0, len(view), _CHUNK_BYTES))


def download_size(path: Path, *, estimate: bool = False) -> int:
    """Works as `download_size_of` does, for a file or for all the files in a folder."""
    if path.is_dir():
        return sum(download_size(path / name, estimate=estimate) for name in files_under(path))
    if not path.stat().st_size:
        return 0
    with path.open("rb") as file:
        return download_size_of(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)), estimate=estimate)


def _total(chunks: Iterable[memoryview]) -> int:
    with ThreadPoolExecutor(usable_cores()) as threads:
        return sum(threads.map(deflated_size, chunks))

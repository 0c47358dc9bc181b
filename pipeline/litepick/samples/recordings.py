"""Reads one sound file as a single channel, and changes its rate."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from litepick.config.sound import MAX_SOUND_RATE, MIN_SOUND_RATE
from litepick.core.errors import SampleError
from litepick.records.rows import Array

# libsndfile reads whatever is left of a WAV or AIFF file that was cut short, and says so only in this line of its log.
_DATA_SIZE_IN_THE_LOG = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
# A program that writes to a pipe cannot go back to fill in the size, so it states one of at least this many bytes.
_MIN_PLACEHOLDER_BYTES = 0x7F000000
# A FLAC file that was written to a pipe states no length at all, and libsndfile gives this number for it.
_UNKNOWN_FRAMES = 2**63 - 1
_FRAMES_PER_READ = 2**16
# Some programs count the header into the size of the sound, so a file may lack this many bytes and still be whole.
_MAX_MISCOUNTED_BYTES = 64
# A file of floats may overshoot 1 a little after filtering. One that goes beyond this holds integers stored as floats.
_MAX_PEAK = 4
# The resampling filter looks ahead, so this much is read beyond the part that is used.
_MARGIN_S = 0.05


class UnreadableSound(Exception):
    """The message is the reason, as a few words that can follow the file's name."""


class Header(NamedTuple):
    rate: int
    frames: int

    def length_at(self, rate: int) -> int:
        return round(self.frames * rate / self.rate)


class Recording(NamedTuple):
    header: Header
    values: Array  # the mean of the channels, from -1 to 1; only the start of a long recording

    def fitted(self, rate: int, length: int) -> Array:
        """Returns exactly `length` values at `rate`. Silence is added at the end, or the end is cut off."""
        values = self.values
        if rate != self.header.rate:
            from scipy.signal import resample_poly

            values = resample_poly(values, rate, self.header.rate)
        return np.pad(values[:length], (0, max(length - len(values), 0)))


def read_header(path: Path) -> Header:
    with _opened(path) as file:
        return _header(file, path)


def read_recording(path: Path, seconds: float) -> Recording:
    """Reads at least the first `seconds` of the file."""
    with _opened(path) as file:
        header = _header(file, path)
        frames = min(header.frames, round((seconds + _MARGIN_S) * header.rate))
        channels = file.read(frames, always_2d=True)
        # The length of an MP3 file is only an estimate.
        if not len(channels) or (len(channels) < frames and file.format != "MP3"):
            raise UnreadableSound("cut short")
    if not np.abs(channels).max() <= _MAX_PEAK:
        raise UnreadableSound("its values are NaN, or far outside -1 to 1")
    return Recording(header, channels.mean(axis=1))


def _header(file: Any, path: Path) -> Header:
    if file.frames != _UNKNOWN_FRAMES:
        return Header(file.samplerate, file.frames)
    with _opened(path) as again:
        return Header(file.samplerate, sum(iter(lambda: len(again.read(_FRAMES_PER_READ)), 0)))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import soundfile
    except ImportError as error:
        raise SampleError("Sound files are read with soundfile. Run `pip install 'litepick[sound]'`.") from error
    try:
        with soundfile.SoundFile(os.fsencode(path)) as file:
            _require_usable(file)
            if file.frames == _UNKNOWN_FRAMES:
                # soundfile seeks after each read, which fails at the end of such a file.
                file.seekable = lambda: False
            yield file
    except soundfile.LibsndfileError as error:
        raise UnreadableSound(error.error_string.rstrip(".") if path.stat().st_size else "empty") from error


def _require_usable(file: Any) -> None:
    if sizes := _DATA_SIZE_IN_THE_LOG.search(file.extra_info):
        stated_bytes, actual_bytes = map(int, sizes.groups())
        if actual_bytes + _MAX_MISCOUNTED_BYTES < stated_bytes < _MIN_PLACEHOLDER_BYTES:
            raise UnreadableSound("cut short")
    if not file.frames:
        raise UnreadableSound("empty")
    if not MIN_SOUND_RATE <= file.samplerate <= MAX_SOUND_RATE:
        raise UnreadableSound(f"its rate of {file.samplerate:,} Hz is outside {MIN_SOUND_RATE:,} to {MAX_SOUND_RATE:,}")

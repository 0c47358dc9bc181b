"""Reads a folder of sound files as waveforms of the model's rate, scale and length. Class folders give the labels."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from litepick.config.sound import SoundSettings
from litepick.core.errors import SampleError
from litepick.records.card import ModelCard
from litepick.records.rows import Array, spread_over
from litepick.records.source import TensorSpec
from litepick.samples import pictures, values
from litepick.samples.folders import ClassFolders, class_of, find_class_folders, visible_files
from litepick.samples.notices import Finding
from litepick.samples.recordings import Header, Recording, UnreadableSound, read_header, read_recording
from litepick.samples.sample_set import Sample, SampleSet
from litepick.samples.shapes import OPEN
from litepick.samples.sound import sound_of_files, waveform_length

_SUFFIXES = {
    *(".wav", ".wave", ".flac", ".ogg", ".opus", ".mp3", ".oga", ".aif", ".aiff", ".aifc", ".caf", ".au"),
    # Phones and browsers record these. They cannot be read, and are listed so that the user is warned of them.
    *(".m4a", ".aac", ".3gp", ".amr", ".webm"),
}
_MAX_HEADERS = 1000  # the rate and an open length are decided from at most this many files
# An open length holds this share of the clips whole, so that a few long recordings do not slow every inference.
_WHOLE_CLIP_SHARE = 0.95
_MAX_OPEN_LENGTH_S = 60
# Speech Commands keeps minutes of noise in this folder, for mixing into the clips. Other sets use it as a class.
_NOISE_FOLDER = "_background_noise_"


def holds_sound(folder: Path) -> bool:
    """Returns whether the folder has more sound files than pictures."""
    suffixes = [Path(file).suffix.lower() for file in visible_files(folder, _SUFFIXES | pictures.SUFFIXES)]
    return 2 * sum(suffix in _SUFFIXES for suffix in suffixes) > len(suffixes)


class SoundFolder(SampleSet):
    shortened_finding = Finding.SHORTENED_SOUNDS

    def __init__(self, folder: Path, settings: SoundSettings, inputs: list[TensorSpec], card: ModelCard) -> None:
        super().__init__(str(folder))
        self._folder = folder
        self._unreadable: dict[str, str] = {}
        self._shortened: set[str] = set()
        self._spec, length = _waveform_input(inputs, folder)
        self._files = self._without_noise_recordings(sorted(visible_files(folder, _SUFFIXES)))
        self._classes = self._find_classes()
        if self._classes:
            self._files, self.known_labels = self._classes.files, self._classes.names
            if loose_files := self._classes.loose_files:
                self.note(Finding.LOOSE_SOUNDS, len(loose_files), loose_files)
        headers = self._headers(self._files)
        if not headers:
            file, reason = next(iter(self._unreadable.items()))
            raise SampleError(
                f"The sound files in {folder} cannot be read, such as {file} ({reason}). Use WAV or FLAC."
            )
        self.input = sound_of_files(self._spec, headers, settings, card)
        self._length = self._length_for(headers) if length == OPEN else length

    def count(self) -> int:
        return len(self._files)

    def scan(self) -> Iterator[Sample]:
        return (self._sample(file, self._load(file), {}) for file in self._files)

    def read(self, numbers: Sequence[int]) -> Iterator[Sample]:
        sound = self.input.sound
        for file in (self._files[number] for number in numbers):
            if recording := self._load(file):
                if recording.header.length_at(sound.rate) > self._length:
                    self._shortened.add(file)
                waveform = recording.fitted(sound.rate, self._length) * sound.full_scale
                yield self._sample(file, recording, {self._spec.name: values.as_input(waveform, self._spec)})
        if self._unreadable:
            reasons = (f"{file} ({reason})" for file, reason in sorted(self._unreadable.items()))
            self.note(Finding.UNREADABLE_SOUNDS, len(self._unreadable), reasons)
        if self._shortened:
            self.note(self.shortened_finding, len(self._shortened), sorted(self._shortened))

    def _find_classes(self) -> ClassFolders | None:
        return find_class_folders(self._files)

    def _sample(self, file: str, recording: Recording | None, inputs: dict[str, Array]) -> Sample:
        label = np.array(class_of(file, self._classes.level)) if self._classes else None
        # The sound is hashed and not the file, so that a clip saved in another format is drawn in the same way.
        content = recording.values.astype(np.float32).tobytes() if recording else os.fsencode(file)
        return Sample(str(self._folder / file), inputs, label, hashlib.sha256(content).digest())

    def _load(self, file: str) -> Recording | None:
        """Returns the recording, or notes why it is unreadable and returns None."""
        try:
            return read_recording(self._folder / file, self._length / self.input.sound.rate)
        except UnreadableSound as reason:
            self._unreadable[file] = str(reason)
            return None

    def _headers(self, files: list[str]) -> list[Header]:
        """Returns the headers of an even spread of the files, without the unreadable ones."""
        headers = []
        for file in (files[number] for number in spread_over(len(files), _MAX_HEADERS)):
            try:
                headers.append(read_header(self._folder / file))
            except UnreadableSound as reason:
                self._unreadable[file] = str(reason)
        return headers

    def _without_noise_recordings(self, files: list[str]) -> list[str]:
        """Leaves out the noise folder if each of its recordings is over twice as long as any clip."""
        noise = [file for file in files if _NOISE_FOLDER in file.split("/")]
        clips = sorted(set(files) - set(noise))
        if not noise or not clips:
            return files
        noise_s, clips_s = ([header.frames / header.rate for header in self._headers(part)] for part in (noise, clips))
        self._unreadable.clear()  # only the files that are kept are reported, when they are read
        return clips if min(noise_s, default=0) > 2 * max(clips_s, default=0) else files

    def _length_for(self, headers: list[Header]) -> int:
        rate = self.input.sound.rate
        length = int(np.quantile([header.length_at(rate) for header in headers], _WHOLE_CLIP_SHARE, method="higher"))
        if length > _MAX_OPEN_LENGTH_S * rate:
            raise SampleError(
                f"The input {self._spec.name!r} leaves its length open, and the recordings in {self._folder} last over "
                f"{_MAX_OPEN_LENGTH_S} s. Cut them into clips, or set the length in model.shapes."
            )
        return length


def _waveform_input(inputs: list[TensorSpec], folder: Path) -> tuple[TensorSpec, int]:
    """Returns the model's only input, and its length, which may be `OPEN`."""
    if len(inputs) != 1:
        raise SampleError(f"The model has {len(inputs)} inputs, and {folder} can feed only one. Use an .npz file.")
    (spec,) = inputs
    if length := waveform_length(spec):
        return spec, length
    if len(spec.shape) == 1:
        raise SampleError(
            f"The input {spec.name!r} leaves its length open. Set it in model.shapes, such as {{{spec.name}: [16000]}}."
        )
    raise SampleError(
        f"{folder} holds sound, but the input {spec.name!r} {spec.shape} does not take one channel of sound. If it "
        "takes a spectrogram, describe that in model.spectrogram, as litepick's docs/sound.md shows."
    )

"""Reads a folder of recordings for a model that transcribes them, with whatever transcripts the folder has."""

import csv
import io
import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.core.files import read_text
from litepick.records.card import ModelCard
from litepick.records.rows import Array
from litepick.records.source import TensorSpec
from litepick.samples.folders import ClassFolders, visible_files
from litepick.samples.notices import Finding
from litepick.samples.recordings import Recording
from litepick.samples.sample_set import Sample, find_name
from litepick.samples.sound_folder import SoundFolder

_FILE_COLUMNS = ("file_name", "file", "filename", "path", "audio", "audio_filepath", "wav_filename")
_TEXT_COLUMNS = ("transcription", "transcript", "text", "sentence", "label")
_PLAIN_SUFFIXES = (".txt", ".lab")
_MAX_TABLE_BYTES = 256 * 2**20


class TranscribedSounds(SoundFolder):
    """A sample's label is its transcript. Folders are speakers or chapters here, and not classes."""

    shortened_finding = Finding.LONG_RECORDINGS

    def __init__(self, folder: Path, settings: SampleSettings, inputs: list[TensorSpec], card: ModelCard) -> None:
        super().__init__(folder, settings.sound, inputs, card)
        self._transcripts = read_transcripts(folder, self._files, settings.label)
        if self._transcripts and (untranscribed := [file for file in self._files if file not in self._transcripts]):
            self.note(Finding.UNTRANSCRIBED_SOUNDS, len(untranscribed), untranscribed)

    def _find_classes(self) -> ClassFolders | None:
        return None

    def _sample(self, file: str, recording: Recording | None, inputs: dict[str, Array]) -> Sample:
        sample = super()._sample(file, recording, inputs)
        # The model hears only the start of a long recording, which its transcript does not describe.
        has_label = file in self._transcripts and file not in self._shortened
        return sample._replace(label=np.array(self._transcripts[file])) if has_label else sample


def read_transcripts(folder: Path, recordings: list[str], column: str | int | None = None) -> dict[str, str]:
    """Returns the transcripts by the recordings' paths in `folder`. `column` names the text in a table."""
    by_path = {_without_suffix(file): file for file in recordings}
    by_name: defaultdict[str, list[str]] = defaultdict(list)
    for path, file in by_path.items():
        by_name[PurePosixPath(path).name].append(file)
    transcripts = {}
    for listing in sorted(visible_files(folder, (*_PLAIN_SUFFIXES, ".csv", ".tsv", ".jsonl"))):
        is_plain = listing.lower().endswith(_PLAIN_SUFFIXES)
        if is_plain and (recording := by_path.get(_without_suffix(listing))):
            transcripts[recording] = _content(folder / listing)
            continue
        entries = list(_entries(folder / listing, column))
        found = {}
        for name, text in entries:
            path = (PurePosixPath(listing).parent / name.replace("\\", "/")).as_posix()
            keys = (_normalized(path), _without_suffix(path))  # a listing may leave out the suffix
            same_name = next(filter(None, (by_name.get(PurePosixPath(key).name) for key in keys)), [])
            only_one = same_name[0] if len(same_name) == 1 else None
            if recording := by_path.get(keys[0]) or by_path.get(keys[1]) or only_one:
                found[recording] = text
        if entries and not found and not is_plain:
            raise SampleError(
                f"{folder / listing} names none of the recordings in {folder}: its first is {entries[0][0]!r}. "
                "Give each recording's path from the table's own folder."
            )
        transcripts |= found
    # One empty transcript stands for silence. If all are empty, nobody has written them yet.
    if not any(map(str.strip, transcripts.values())):
        return {}
    return {file: " ".join(text.split()) for file, text in transcripts.items()}


def _entries(path: Path, column: str | int | None) -> Iterator[tuple[str, str]]:
    """Yields the name of a recording and its text for each line. A table of something else yields nothing."""
    lines = [line for line in _content(path).split("\n") if line.strip()]
    if path.suffix.lower() in _PLAIN_SUFFIXES:  # as in LibriSpeech and Kaldi
        yield from ((words[0], " ".join(words[1:])) for words in map(str.split, lines))
    elif path.suffix.lower() == ".jsonl":
        yield from _in_records(path, _json_records(path, lines), column)
    elif lines:
        separator = max("\t,;|", key=lines[0].count)
        # Only tables with commas or semicolons are quoted. In the others, a quote belongs to the text.
        quoting: Any = csv.QUOTE_MINIMAL if separator in ",;" else csv.QUOTE_NONE
        try:
            header, *rows = csv.reader(io.StringIO("\n".join(lines)), delimiter=separator, quoting=quoting, strict=True)
        except csv.Error as error:
            raise SampleError(f"{path} cannot be read as a table ({error}). Check its quotes.") from error
        if find_name(_FILE_COLUMNS, header):
            yield from _in_records(path, [_named_cells(path, header, row) for row in rows], column)
        elif separator == "|":  # as in LJSpeech, whose last column spells the numbers out
            yield from ((row[0], row[-1]) for row in (header, *rows))


def _in_records(path: Path, records: list[Mapping[str, Any]], column: str | int | None) -> Iterator[tuple[str, str]]:
    for record in records:
        if file := find_name(_FILE_COLUMNS, record):
            names = list(record)
            wanted = (
                _TEXT_COLUMNS if column is None else names[column : column + 1] if type(column) is int else [column]
            )
            if (text := find_name(map(str, wanted), names)) is None:
                raise SampleError(
                    f"{path} has the columns {names}, and none of them is known to hold the transcripts. Name that one "
                    "`transcription`, or set samples.label to its name."
                )
            yield str(record[file]).strip(), str(record[text] or "")


def _named_cells(path: Path, header: list[str], cells: list[str]) -> Mapping[str, str]:
    if any(cells[len(header) :]):
        raise SampleError(
            f"The line of {cells[0]!r} in {path} has more cells than the header. Put quotes around its transcript."
        )
    return dict(zip(header, [*cells, *[""] * len(header)], strict=False))


def _json_records(path: Path, lines: list[str]) -> list[Mapping[str, Any]]:
    try:
        return [dict(json.loads(line)) for line in lines]
    except (ValueError, TypeError, RecursionError) as error:
        raise SampleError(f"{path} does not have a JSON object on each line. Save it again.") from error


def _content(path: Path) -> str:
    if path.stat().st_size > _MAX_TABLE_BYTES:
        raise SampleError(f"{path} is over the limit of {_MAX_TABLE_BYTES >> 20} MB for transcripts.")
    return read_text(path)


def _without_suffix(path: str) -> str:
    return _normalized(path).removesuffix(PurePosixPath(path).suffix)


def _normalized(path: str) -> str:
    """macOS stores an accent apart from its letter in a file's name."""
    return unicodedata.normalize("NFC", path)

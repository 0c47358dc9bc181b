"""Made-up sentences, and recordings of them that espeak-ng speaks."""

import csv
import itertools
import random
from pathlib import Path

import numpy as np

from benchmarks.projects import call
from litepick.samples.recordings import read_recording

RATE = 16_000
_WHO = (
    *("My brother", "The old teacher", "Our neighbour", "A young doctor", "The manager", "Her best friend"),
    *("The little girl", "Everyone in the office", "The driver", "His mother"),
)
_WHAT = (
    *("bought a new car", "opened the kitchen window", "wrote a long letter", "forgot to lock the door"),
    *("found a beautiful house", "made coffee for the children", "lost the keys", "asked a difficult question"),
    *("cleaned the living room", "called the police", "read the newspaper", "walked to the station"),
)
_WHEN = (
    *(
        "yesterday morning",
        "before the meeting started",
        "because it was raining",
        "after dinner",
        "for the first time",
    ),
    *("on the way to the airport", "at the end of the week", "while we were sleeping", "during the summer holiday"),
    "and then went home to sit by the fire for an hour",
)
_VOICES = ("en-us", "en-gb", "en-us+f3", "en-us+m3")
_MAX_SECONDS = 30


def sentences() -> list[str]:
    """Returns 1,200 different sentences, in a seeded order."""
    made = [f"{' '.join(parts)}." for parts in itertools.product(_WHO, _WHAT, _WHEN)]
    random.Random(0).shuffle(made)
    return made


def write_recordings(folder: Path, texts: list[str]) -> list[Path]:
    """Writes a folder of samples with their transcripts. Returns each recording as a .npy file at 16 kHz too."""
    folder.mkdir()
    arrays = []
    with (folder / "metadata.csv").open("w", newline="") as table:
        csv.writer(table).writerow(["file_name", "transcription"])
        for number, (text, voice) in enumerate(zip(texts, itertools.cycle(_VOICES))):
            call(folder, "espeak-ng", "-v", voice, "-s", "150", "-w", f"{number}.wav", text)
            csv.writer(table).writerow([f"{number}.wav", text])
            recording = read_recording(folder / f"{number}.wav", _MAX_SECONDS)
            arrays.append(folder.with_name(f"{folder.name}_{number}.npy"))
            np.save(arrays[-1], recording.fitted(RATE, recording.header.length_at(RATE)).astype(np.float32))
    return arrays

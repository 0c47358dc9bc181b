"""Transcripts, in the forms that speech data sets have them."""

import numpy as np
import pytest

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.records.source import TensorSpec
from litepick.samples.reading import open_samples
from litepick.samples.transcripts import read_transcripts
from tests.support.generators import RATE, TinyGenerator
from tests.support.sounds import save

RECORDINGS = ["clips/a.1.wav", "clips/é.flac"]
EXPECTED = {"clips/a.1.wav": 'Say "yes", please', "clips/é.flac": "Déjà vu"}
TABLE = 'file_name,transcription\nclips/a.1.wav,"Say ""yes"", please"\nclips/é.flac,Déjà vu\n'


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


@pytest.mark.parametrize(
    "files",
    [
        {"metadata.csv": TABLE},
        {"metadata.csv": TABLE, "clips/a.1.csv": "start,end\n0,1\n"},
        {"metadata.csv": TABLE.replace("\n", "\r\n").encode("utf-8-sig")},
        {"metadata.csv": TABLE.encode("utf-16")},
        {"export.csv": 'File;Text;\nclips\\a.1.wav;"Say ""yes"", please";\n\nclips\\e\u0301.flac;Déjà vu;\n'},
        {"validated.tsv": 'client_id\tpath\tsentence\n7\ta.1.wav\tSay "yes", please\n8\té.flac\tDéjà vu\n'},
        {"metadata.csv": 'a.1|Say "yes" 1|Say "yes", please\né|Déjà vu|Déjà vu\n'},
        {"clips/1-2.trans.txt": 'a.1 Say "yes", please\né Déjà  vu\n', "README.txt": "All about these clips"},
        {"clips/a.1.txt": 'Say "yes",\nplease\n', "clips/é.lab": "Déjà vu"},
        {
            "manifest.jsonl": '{"audio_filepath": "/data/a.1.wav", "text": "Say \\"yes\\", please"}\n'
            '{"audio_filepath": "/data/é.flac", "text": "Déjà vu"}\n',
            "speakers.csv": "speaker,age\nfirst,30\n",
        },
    ],
)
def test_each_form_gives_the_same_transcripts(tmp_path, files):
    assert read_transcripts(written(tmp_path, files), RECORDINGS) == EXPECTED


def test_a_name_that_two_recordings_have_needs_its_folder(tmp_path):
    written(tmp_path, {"metadata.csv": "file,text\nsecond/a.wav,two\na.wav,either\n"})
    assert read_transcripts(tmp_path, ["first/a.wav", "second/a.wav"]) == {"second/a.wav": "two"}


@pytest.mark.parametrize("column", ["words", 1])
def test_the_user_can_name_the_column(tmp_path, column):
    written(tmp_path, {"metadata.csv": TABLE.replace("transcription", "words")})
    assert read_transcripts(tmp_path, RECORDINGS, column) == EXPECTED


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"metadata.csv": TABLE.replace("transcription", "words")}, "none of them is known to hold the transcripts"),
        ({"metadata.csv": "file,text\nother.wav,hello\n"}, "names none of the recordings"),
        ({"metadata.csv": "file,text\nclips/a.1.wav,yes, please\n"}, "Put quotes around its transcript"),
        ({"metadata.csv": 'file,text\nclips/a.1.wav,"yes\n'}, "Check its quotes"),
        ({"metadata.jsonl": '{"file": '}, "does not have a JSON object on each line"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(tmp_path, files, message):
    with pytest.raises(SampleError, match=message):
        read_transcripts(written(tmp_path, files), RECORDINGS)


def test_folders_are_no_classes_and_a_long_recording_loses_its_transcript(tmp_path):
    for name, seconds in {"first/short": 0.5, "second/long": 2, "loose": 0.7}.items():
        save(tmp_path / f"{name}.wav", np.full(int(seconds * RATE), seconds / 4), RATE)
    written(tmp_path, {"first/short.txt": "short words", "second/long.txt": "long words"})
    inputs = [TensorSpec(name="waveform", shape=[1, RATE], dtype="float32")]
    samples = open_samples(str(tmp_path), SampleSettings(), inputs, TinyGenerator("speech").card)
    assert [sample.label and str(sample.label) for sample in samples.read(range(3))] == ["short words", None, None]
    assert [warning[:30] for warning in samples.warnings] == [
        "Found no transcript for 1 of t",
        "Only the start of 1 of the rec",
    ]


def test_transcripts_that_are_all_empty_count_as_none(tmp_path):
    table = "file_name,transcription\nclips/a.1.wav,\nclips/é.flac,"
    assert read_transcripts(written(tmp_path, {"metadata.csv": table}), RECORDINGS) == {}
    one_is_silent = read_transcripts(written(tmp_path, {"metadata.csv": table + "yes"}), RECORDINGS)
    assert one_is_silent == {"clips/a.1.wav": "", "clips/é.flac": "yes"}

import gzip
import io
import os
import zipfile

import pytest

from litepick.backends.inspection import inspect
from litepick.core.errors import ModelError
from litepick.core.model_files import MAX_MODEL_BYTES
from litepick.core.model_formats import reject_non_model, reject_other_formats
from litepick.sources.kinds import format_of
from litepick.tflite.reader import read_graph
from litepick.variants.rewrite.command import rewrite_file

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
DVC = b"outs:\n- md5: a304afb96060aad90176268345e10355\n  size: 37891850\n  path: model.tflite\n"


def zipped(name):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr(name, "{}")
    return archive.getvalue()


PLACEHOLDERS = {
    "empty": (b"", "is empty"),
    "lfs": (LFS, "Git LFS pointer.*git lfs pull"),
    "lfs saved on windows": (b"\xef\xbb\xbf" + LFS.replace(b"\n", b"\r\n"), "Git LFS pointer"),
    "dvc": (DVC, "DVC pointer.*dvc pull"),
    "dvc import": (b"md5: 7de9\r\nfrozen: true\r\n" + DVC.replace(b"\n", b"\r\n"), "DVC pointer"),
    "html": (b"\n\n<!DOCTYPE html><html>", "web page"),
}
FOREIGN = {
    "keras": (zipped("metadata.json"), "a Keras model"),
    "h5": (b"\x89HDF\r\n\x1a\n\0\0\0\0", "HDF5"),
    "pytorch": (zipped("archive/data.pkl"), "a PyTorch model.*lines make:\n.*torch.export.export"),
    "torchscript": (zipped("archive/data/0"), "TorchScript"),
    "pt2": (zipped("net/data/weights/weight_0"), "a torch.export archive.*litepick init"),
    "safetensors": (b'\x40\0\0\0\0\0\0\0{"weight"', "safetensors.*lines make:\n.*torch.export.export"),
    "npz": (zipped("x.npy"), "NumPy arrays"),
    "zip": (zipped("model.tflite"), "a zip archive"),
    "gzip": (gzip.compress(b"model"), "compressed archive"),
    "onnx": (b"\x08\x07\x12\x07pytorch\x1a\x031.9", "an ONNX model.*litepick init"),
    "saved model": (b"\x08\x01\x12\xa5\x8d\x02\n\xc8", "saved_model.pb"),
    "text": (b"404: Not Found", "a text file"),
    "short text": (b"no\n", "a text file"),
    "noise": (bytes(range(255, 0, -1)), "lacks the TFL3 mark"),
}


def rewrite(path):
    rewrite_file(path, path.with_name("rewritten.tflite"))


@pytest.mark.parametrize("command", [inspect, rewrite])
@pytest.mark.parametrize("kind", [*PLACEHOLDERS, *FOREIGN])
def test_the_message_says_what_the_file_is(tmp_path, kind, command):
    content, message = {**PLACEHOLDERS, **FOREIGN}[kind]
    path = tmp_path / "modèle 1.tflite"
    path.write_bytes(content)
    with pytest.raises(ModelError, match=f"modèle 1.tflite .*{message}|modèle 1.tflite {message}"):
        command(path)


@pytest.mark.parametrize("kind", [*PLACEHOLDERS, "safetensors", "gzip", "onnx", "saved model", "text", "noise"])
def test_a_source_model_gets_the_same_message(tmp_path, kind):
    content, message = {**PLACEHOLDERS, **FOREIGN}[kind]
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        format_of(tmp_path / "model")


def test_the_reader_knows_no_other_format():
    with pytest.raises(ModelError, match="lacks the TFL3 mark"):
        read_graph(FOREIGN["onnx"][0])


def test_a_tflite_whose_first_bytes_look_like_a_pickle_passes(tmp_path):
    (tmp_path / "model.tflite").write_bytes(b"\x80\x02\0\0TFL3")
    assert reject_other_formats(tmp_path / "model.tflite") is None


@pytest.mark.parametrize("length", range(1, 8))
def test_a_tflite_that_ends_before_its_mark_is_called_cut_off(tmp_path, length):
    (tmp_path / "model.tflite").write_bytes(b"\x20\0\0\0TFL3"[:length])
    with pytest.raises(ModelError, match=f"cut off after {length} bytes"):
        inspect(tmp_path / "model.tflite")


def test_other_model_formats_pass_the_general_check(tmp_path):
    for kind in ("keras", "h5"):
        (tmp_path / kind).write_bytes(FOREIGN[kind][0])
        assert reject_non_model(tmp_path / kind) is None


def test_a_pointer_inside_a_saved_model_is_named(tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(FOREIGN["saved model"][0])
    (tmp_path / "variables").mkdir()
    (tmp_path / "variables" / "variables.data-00000-of-00001").write_bytes(LFS)
    with pytest.raises(ModelError, match="00001 is a Git LFS pointer"):
        reject_non_model(tmp_path)


def test_a_missing_file_that_dvc_tracks(tmp_path):
    with pytest.raises(ModelError, match=r"does not exist\. Check the path"):
        reject_non_model(tmp_path / "model.keras")
    (tmp_path / "model.keras.dvc").write_bytes(DVC)
    with pytest.raises(ModelError, match="dvc pull"):
        reject_non_model(tmp_path / "model.keras")


def test_a_folder_or_a_pipe_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ModelError, match="not a regular file"):
        read_graph(tmp_path / "pipe")
    with pytest.raises(ModelError, match="is a folder"):
        inspect(tmp_path)


def test_a_file_over_the_size_limit(tmp_path):
    with (tmp_path / "huge.tflite").open("wb") as file:
        file.truncate(MAX_MODEL_BYTES + 1)
    with pytest.raises(ModelError, match="the limit for a model is 4 GB"):
        read_graph(tmp_path / "huge.tflite")

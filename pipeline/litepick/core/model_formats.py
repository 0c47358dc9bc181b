"""Recognizes the formats that users give by mistake, so that an error can name the format and the next step."""

import re
from pathlib import Path

from litepick.core.errors import ModelError
from litepick.core.model_files import check_model_files, read_head

HUB_SCHEME = "hf:"  # a model's path that starts with this is a name on the Hugging Face hub

EXPORT_LINES = """\
    program = torch.export.export(model.eval(), (example_input,))
    torch.export.save(program, "model.pt2")"""
EXPORT_PT2 = f"Load the model in PyTorch, and give litepick the .pt2 that these lines make:\n{EXPORT_LINES}"

_CONVERT = "Convert it with `litepick init DIR --model FILE` and `dvc repro`."
_UNPACK = "Unpack it and give the .tflite inside."
_EXPORT = "Export it to .tflite first."
_GIVE_THE_SOURCE = "Give the Keras, PyTorch or ONNX model to `litepick init`."
_GIVE_THE_MODEL = "Give the model, not its samples."
_GIVE_THE_FOLDER = "Give a SavedModel's folder to `litepick init`."
_GIVE_THE_SAVED_FOLDER = "If a config.json of transformers or timm is beside it, give their folder to `litepick init`."

# The end of a web address, timm's own form of a name, or a bare OWNER/NAME.
_LOOKS_LIKE_A_HUB_NAME = re.compile(
    r"(?:https?:/[^/]+/|hf[-_]hub:|(?i:hf):)?(?P<name>\w[\w-]*/\w[\w.-]*)(?:/tree/main)?"
)
_MODEL_SUFFIXES = (".keras", ".h5", ".hdf5", ".pt2", ".pt", ".pth", ".tflite", ".onnx")

_ZIP_HEADER = rb"PK\x03\x04.{26}"  # The name of the archive's first file follows it.
# Each row has a pattern for the start of a file, the name of that format, and the next step. The first match is used.
_OTHER_FORMATS = (
    (_ZIP_HEADER + rb"(metadata\.json|config\.json|model\.weights)", "a Keras model", _CONVERT),
    (rb"\x89HDF\r\n", "an HDF5 file, such as a Keras .h5 model", _CONVERT),
    (_ZIP_HEADER + rb"[^\0]{0,200}/data/(weights|aotinductor)/", "a torch.export archive", _CONVERT),
    (_ZIP_HEADER + rb"[^\0]{0,200}data(\.pkl|/0)", "a PyTorch model in TorchScript or as a checkpoint", EXPORT_PT2),
    (_ZIP_HEADER + rb"[^\0]{1,200}\.npy|\x93NUMPY", "a file of NumPy arrays", _GIVE_THE_MODEL),
    (rb"(\0\0)?PK\x03\x04", "a zip archive", _UNPACK),
    (rb"\x1f\x8b|BZh\d|\xfd7zXZ|.{257}ustar", "a tar or compressed archive", _UNPACK),
    (rb"\x80[\x02-\x05]", "a Python pickle, such as a PyTorch checkpoint", _EXPORT),
    (rb"GGUF", "a GGUF model", _EXPORT),
    (rb"LITERTLM", "a LiteRT-LM bundle", _UNPACK),
    (rb'.{4}\0\0\0\0\{"', "a safetensors file of weights alone", f"{_GIVE_THE_SAVED_FOLDER} {EXPORT_PT2}"),
    (rb"\x08\x01\x12", "a protocol buffer, such as a saved_model.pb", _GIVE_THE_FOLDER),
    (
        rb"\x08[\x03-\x0f](\x12.(pytorch|tf2onnx|keras2onnx|skl2onnx|onnx)|[\x1a\x22\x28\x3a])",
        "an ONNX model",
        _CONVERT,
    ),
    (rb"\x08[\x02-\x0f]\x12", "a protocol buffer, such as an ONNX or Core ML model", _GIVE_THE_SOURCE),
    (rb"\x89PNG|\xff\xd8\xff", "an image", _GIVE_THE_MODEL),
    # The first two bytes of a .tflite can be printable, so a shorter file may be a model that was cut off.
    (rb"[^\x00-\x08\x0e-\x1f]{3,}\Z", "a text file", "Check the path."),
)


def reject_non_model(path: Path) -> None:
    """Raises `ModelError` unless `path`, a file or a SavedModel folder, could be a model of some format."""
    if _is_folder(path):
        check_model_files(path, [*path.glob("saved_model.pb"), *sorted(path.glob("variables/variables.*"))])
    else:
        _reject_bare_hub_name(path)
        check_model_files(path, [path])


def reject_other_formats(path: Path) -> None:
    """Raises `ModelError` if `path` should be a .tflite file and is recognizably something else.

    Call it before reading a file that the user named. A file of no known format passes, and the reader refuses it.
    """
    reject_non_model(path)
    if path.is_dir():
        raise ModelError(f"{path} is a folder, not a .tflite model. Give a SavedModel to `litepick init` instead.")
    head = read_head(path)
    if head[4:8] == b"TFL3":  # A .tflite starts with an offset, which could match one of the patterns by chance.
        return
    for pattern, format_name, next_step in _OTHER_FORMATS:
        if re.match(pattern, head, re.DOTALL):
            raise ModelError(f"{path} is {format_name}, not a .tflite model. {next_step}")


def _reject_bare_hub_name(path: Path) -> None:
    match = _LOOKS_LIKE_A_HUB_NAME.fullmatch(path.as_posix())
    if match and path.suffix.lower() not in _MODEL_SUFFIXES and not _is_folder(path.parent):
        raise ModelError(
            f"{match['name']} does not exist. Check the path or, for a model on the Hugging Face hub, write "
            f"{HUB_SCHEME}{match['name']}."
        )


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:  # Reading the path as a file fails in the same way, and reports the cause.
        return False

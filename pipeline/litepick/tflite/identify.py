"""Says what a file is when it is not the model that it should be."""

import re
import stat
from pathlib import Path

from litepick.core.errors import ModelError

MAX_MODEL_BYTES = 4 * 2**30
HEAD_BYTES = 4096
EXPORT_LINES = """\
    program = torch.export.export(model.eval(), (example_input,))
    torch.export.save(program, "model.pt2")"""
EXPORT_PT2 = f"Load the model in PyTorch, and give litepick the .pt2 that these lines make:\n{EXPORT_LINES}"

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_LFS_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/")
_DVC_POINTER = re.compile(rb"^outs:\s*\n(\s*#.*\n)*\s*- +\w+:", re.MULTILINE)
_WEB_PAGE = re.compile(rb"<(!doctype|html|head|\?xml|!--)", re.IGNORECASE)

_CONVERT = "Convert it with `litepick init DIR --model FILE` and `dvc repro`"
_UNPACK = "Unpack it and give the .tflite inside"
_EXPORT = "Export it to .tflite first"
_EXPORT_ONNX = "Give the Keras or PyTorch model that it came from, or make a .tflite of it with `onnx2tf -i FILE`"
# What the start of a file looks like, what that makes it, and the next step. The first match counts.
_FOREIGN = (
    (rb"PK\x03\x04.{26}(metadata\.json|config\.json|model\.weights)", "a Keras model", _CONVERT),
    (rb"\x89HDF\r\n", "an HDF5 file, such as a Keras .h5 model", _CONVERT),
    (rb"PK\x03\x04.{26}[^\0]{0,200}/data/(weights|aotinductor)/", "a torch.export archive", _CONVERT),
    (rb"PK\x03\x04.{26}[^\0]{0,200}data(\.pkl|/0)", "a PyTorch model in TorchScript or as a checkpoint", EXPORT_PT2),
    (rb"PK\x03\x04.{26}[^\0]{1,200}\.npy|\x93NUMPY", "a file of NumPy arrays", "Give the model, not its samples"),
    (rb"(\0\0)?PK\x03\x04", "a zip archive", _UNPACK),
    (rb"\x1f\x8b|BZh\d|\xfd7zXZ|.{257}ustar", "a tar or compressed archive", _UNPACK),
    (rb"\x80[\x02-\x05]", "a Python pickle, such as a PyTorch checkpoint", _EXPORT),
    (rb"GGUF", "a GGUF model", _EXPORT),
    (rb"LITERTLM", "a LiteRT-LM bundle", _UNPACK),
    (rb'.{4}\0\0\0\0\{"', "a safetensors file of weights alone", EXPORT_PT2),
    (rb"\x08\x01\x12", "a protocol buffer, such as a saved_model.pb", "Give a SavedModel's folder to `litepick init`"),
    (
        rb"\x08[\x03-\x0f](\x12.(pytorch|tf2onnx|keras2onnx|skl2onnx|onnx)|[\x1a\x22\x28\x3a])",
        "an ONNX model",
        _EXPORT_ONNX,
    ),
    (rb"\x08[\x02-\x0f]\x12", "a protocol buffer, such as an ONNX or Core ML model", _EXPORT_ONNX),
    (rb"\x89PNG|\xff\xd8\xff", "an image", "Give the model, not its samples"),
    (rb"[^\x00-\x08\x0e-\x1f]+\Z", "a text file", "Check the path"),
)


def reject_non_model(path: Path) -> None:
    """Raises `ModelError` unless `path`, a file or a SavedModel folder, could be a model of some format."""
    files = [*path.glob("saved_model.pb"), *sorted(path.glob("variables/variables.*"))] if _is_folder(path) else [path]
    size = sum(_checked_size(file) for file in files)
    if size > MAX_MODEL_BYTES:
        raise ModelError(
            f"{path} has {size / 2**30:.1f} GB, and the limit for a model is {MAX_MODEL_BYTES >> 30} GB. "
            "Split the model, or store its weights in fewer bits."
        )


def reject_non_tflite(head: bytes, name: str) -> None:
    """Raises `ModelError` unless `head`, the first `HEAD_BYTES` of the file `name`, starts a .tflite."""
    if head[4:8] == b"TFL3":
        return
    _reject_stand_in(head, name)
    if len(head) < 8 and b"TFL3".startswith(head[4:]) and not any(head[2:4]):
        raise ModelError(f"{name} is cut off after {len(head)} bytes. Copy or download it again.")
    for pattern, kind, next_step in _FOREIGN:
        if re.match(pattern, head, re.DOTALL):
            stop = "" if next_step is EXPORT_PT2 else "."
            raise ModelError(f"{name} is {kind}, not a .tflite model. {next_step}{stop}")
    raise ModelError(f"{name} is not a .tflite model: it lacks the TFL3 mark. Check the path, or export it again.")


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:
        return False


def _checked_size(path: Path) -> int:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ModelError(f"{path} is not a regular file. Save the model to disk and give that path.")
        with path.open("rb") as file:
            _reject_stand_in(file.read(HEAD_BYTES), str(path))
    except FileNotFoundError:
        tracked = Path(f"{path}.dvc").exists()
        next_step = "DVC tracks it, so run `dvc pull`" if tracked else "Check the path"
        raise ModelError(f"{path} does not exist. {next_step}.") from None
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error
    return status.st_size


def _reject_stand_in(head: bytes, name: str) -> None:
    """What a checkout or a download leaves where the model should be."""
    if not head:
        raise ModelError(f"{name} is empty. Copy, download or export it again.")
    if b"\0" in head:
        return
    text = head.removeprefix(_BYTE_ORDER_MARK).lstrip()
    if _LFS_POINTER.match(text):
        raise ModelError(f"{name} is a Git LFS pointer, not the model itself. Run `git lfs pull`.")
    if _DVC_POINTER.search(text):
        raise ModelError(f"{name} is a DVC pointer, not the model itself. Run `dvc pull` and give the file it names.")
    if _WEB_PAGE.match(text):
        raise ModelError(f"{name} is a web page (HTML or XML), not a model. Download the raw file instead.")

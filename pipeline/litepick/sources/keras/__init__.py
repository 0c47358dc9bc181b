"""Loads a .keras or .h5 file of Keras 2 or 3, or an unzipped .keras folder."""

import os
import tempfile
import zipfile
from pathlib import Path

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.sources.base import SourceModel
from litepick.sources.keras.file import HDF5_MARK, KERAS_CONFIG, KerasFile
from litepick.sources.loading import import_tensorflow
from litepick.sources.origin import Origin


def recognizes(path: Path) -> bool:
    if path.is_dir():
        return (path / KERAS_CONFIG).is_file() and (path / "metadata.json").is_file()
    with path.open("rb") as file:
        head = file.read(8)
    if head.startswith(HDF5_MARK) or (head.startswith(b"PK") and KERAS_CONFIG in _zip_entries(path)):
        return True
    if head[4:] != b"TFL3" and path.suffix.lower() in (".keras", ".h5", ".hdf5"):
        raise ModelError(f"{path} is not a Keras model: it has no model config. Save it again with `model.save`.")
    return False


def load(origin: Origin, settings: ModelSettings, scratch: Path) -> SourceModel:
    file = KerasFile.copy_of(origin.path, Path(tempfile.mkdtemp(dir=scratch)), origin.label)
    # TensorFlow reads this on import. It makes `tensorflow.keras` in the user's module the Keras that wrote the file.
    os.environ["TF_USE_LEGACY_KERAS"] = "1" if file.is_keras_2 else "0"
    import_tensorflow(file.library)
    from litepick.sources.keras.loader import load_keras

    return load_keras(file, origin, settings)


def _zip_entries(file: Path) -> list[str]:
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise ModelError(f"{file} is a damaged or cut-off archive. Copy, download or save it again.") from None

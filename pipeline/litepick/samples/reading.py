"""Picks the reader for `model.samples`. Importing this loads no numpy, since `configure` runs every time."""

from pathlib import Path
from typing import TYPE_CHECKING

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.core.usercode import locate
from litepick.records.card import NO_CARD, ModelCard
from litepick.records.source import TensorSpec
from litepick.samples.annotation_files import annotation_files

if TYPE_CHECKING:
    from litepick.samples.sample_set import SampleSet

_FORMATS = "an .npz, .npy, .csv or .txt file, a folder of pictures or sound files, or a function as file.py:name"
_ADVICE_FOR_A_CLONE = "If git ignores them, ask their owner to share them with `dvc add` and `dvc push`."
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def watched_path(origin: str) -> Path:
    """Returns the file or folder of the samples, or the file of the function that yields them."""
    if names_a_function(origin):
        return locate(origin)
    path = Path(origin)
    if not path.exists():
        tracked = path.with_name(f"{path.name}.dvc").exists()
        raise SampleError(
            f"The samples {origin} do not exist. "
            + ("Run `dvc pull`." if tracked else f"Give {_FORMATS}. {_ADVICE_FOR_A_CLONE}")
        )
    return path


def sample_shapes(
    origin: str | None, settings: SampleSettings, inputs: list[TensorSpec], card: ModelCard = NO_CARD
) -> dict[str, list[int]]:
    """Returns each input's shape, with open sizes (-1) taken from the samples and an open batch set to 1.

    With no samples, an input whose shape stays open is left out.
    """
    from litepick.samples import shapes, texts

    if origin is None and card.tokenizer:
        return texts.shapes_without_texts(inputs, card.tokenizer)
    if origin is None:
        by_name = {spec.name: shapes.without_samples(spec, settings.image) for spec in inputs}
        return {name: shape for name, shape in by_name.items() if shape is not None}
    first = open_samples(origin, settings, inputs, card).first()
    return {spec.name: shapes.input_shape(first.inputs[spec.name].shape, spec, first.place) for spec in inputs}


def open_samples(origin: str, settings: SampleSettings, inputs: list[TensorSpec], card: ModelCard) -> "SampleSet":
    from litepick.samples import arrays, function, pictures, sound_folder, texts, transcripts

    if names_a_function(origin):
        return function.FunctionSamples(origin, settings, inputs)
    path = watched_path(origin)
    if path.is_dir() and card.decoding:
        if not sound_folder.holds_sound(path):
            raise SampleError(f"{origin} holds no recordings. Give a folder of WAV or FLAC files.")
        return transcripts.TranscribedSounds(path, settings, inputs, card)
    if path.is_dir() and sound_folder.holds_sound(path):
        return sound_folder.SoundFolder(path, settings.sound, inputs, card)
    if card.detector and (annotations := annotation_files(path)):
        from litepick.samples.annotated_pictures import AnnotatedPictures

        return AnnotatedPictures(path, settings.image, inputs, annotations, card.detector, card.labels)
    if path.is_dir():
        return pictures.PictureFolder(path, settings.image, inputs)
    head = _checked_first_bytes(path)
    if path.suffix.lower() in _TABLE_SUFFIXES:
        return texts.open_table(path, settings, inputs, card)
    if head.startswith((arrays.NPY_MAGIC, arrays.ZIP_MAGIC)):
        return arrays.ArraySamples(path, settings, inputs, zipped=head.startswith(arrays.ZIP_MAGIC))
    if path.suffix.lower() == ".json":
        raise SampleError(f"{origin} is JSON. For COCO annotations, give the pictures' folder, with the file in it.")
    if path.suffix.lower() in (".npz", ".npy"):
        raise SampleError(f"{origin} is not a NumPy file, whatever its name. Save it with numpy.savez.")
    raise SampleError(f"litepick cannot read samples from {origin}. Give {_FORMATS}.")


def names_a_function(origin: str) -> bool:
    if Path(origin).is_file() and origin.endswith(".py"):
        raise SampleError(f"Name the function in {origin} that yields the samples, as {origin}:samples.")
    return origin.rpartition(":")[2].isidentifier() and ":" in origin and not Path(origin).exists()


def _checked_first_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise SampleError(f"{path} is neither a file nor a folder. Give {_FORMATS}.")
        with path.open("rb") as file:
            head = file.read(64)
    except OSError as error:
        raise SampleError(f"Cannot read {path}: {error.strerror}.") from error
    if not head:
        raise SampleError(f"{path} is empty. Save or download it again.")
    if head.startswith(b"version https://git-lfs"):
        raise SampleError(f"{path} is a Git LFS pointer, not the samples. Run `git lfs pull`.")
    return head

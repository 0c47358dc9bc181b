"""Reads a folder of pictures as pixels of 0 to 255, at the model's size. Class folders give the labels."""

import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from litepick.config.samples import ImageSettings
from litepick.core.errors import SampleError
from litepick.core.files import sha256
from litepick.records.rows import Array, spread_over
from litepick.records.source import TensorSpec
from litepick.samples.folders import class_of, find_class_folders, visible_files
from litepick.samples.notices import Finding
from litepick.samples.sample_set import Sample, SampleSet
from litepick.samples.shapes import OPEN, PictureShape, picture_shape, takes_channels
from litepick.samples.viewing import as_shown

# The formats are listed because Pillow would hand others, such as EPS, to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".pgm", ".ppm"),
    *(".heic", ".heif", ".avif"),  # these cannot be read, and are listed so that the user is warned of them
}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_PICTURES_FOR_SIZES = 200
# For each EXIF orientation, the steps that turn the stored pixels upright: whether to swap the two axes, and then
# whether to flip top and bottom, and left and right.
_TURNS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}
NO_TURN = (False, False, False)


class Header(NamedTuple):
    stored_size: tuple[int, int]  # the width and height
    turn: tuple[bool, bool, bool]

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.stored_size[::-1] if self.turn[0] else self.stored_size


class PictureFolder(SampleSet):
    def __init__(self, folder: Path, settings: ImageSettings, inputs: list[TensorSpec]) -> None:
        super().__init__(str(folder))
        self._folder, self._settings = folder, settings
        self._unreadable: dict[str, str] = {}
        self._files = sorted(visible_files(folder, SUFFIXES))
        if not self._files:
            raise SampleError(f"{folder} holds no pictures. Use JPEG, PNG, WebP, BMP, GIF, TIFF or PPM files.")
        if len(inputs) != 1:
            raise SampleError(f"The model has {len(inputs)} inputs, and {folder} can feed only one. Use an .npz file.")
        self._input = inputs[0]
        self.shape = self._choose_shape()
        self._class_level = self._find_classes()

    def count(self) -> int:
        return len(self._files)

    def scan(self) -> Iterator[Sample]:
        return (self._sample(file, {}) for file in self._files)

    def read(self, numbers: Sequence[int]) -> Iterator[Sample]:
        side = round(max(self.shape.height, self.shape.width) / (self._settings.crop_fraction or 1))
        for file in (self._files[number] for number in numbers):
            if picture := self._load(file, side, keep_alpha=_MODES[self.shape.channels] == "RGBA"):
                yield self._sample(file, {self._input.name: self._pixels(picture)})
        if self._unreadable:
            reasons = (f"{file} ({reason})" for file, reason in self._unreadable.items())
            self.note(Finding.UNREADABLE_PICTURES, len(self._unreadable), reasons)

    def _sample(self, file: str, inputs: dict[str, Array]) -> Sample:
        label = None if self._class_level is None else np.array(class_of(file, self._class_level))
        try:
            digest = sha256(self._folder / file).encode()
        except OSError:  # `read` reports the unreadable file
            digest = os.fsencode(file)
        return Sample(str(self._folder / file), inputs, label, digest)

    def _choose_shape(self) -> PictureShape:
        title = f"The input {self._input.name!r} {self._input.shape}"
        shape = picture_shape(self._input, self._settings)
        if shape is None or shape.channels not in _MODES:
            raise SampleError(f"{title} does not look like a picture. If it is a flat one, set samples.image.size.")
        if not takes_channels(shape, self._settings):
            raise SampleError(f"{title} cannot hold {self._settings.channels}. Change samples.image.channels.")
        if OPEN not in shape:
            return shape
        examples = (self._load(self._files[number]) for number in spread_over(len(self._files), 8))
        sizes = {picture.size for picture in examples if picture}
        if not sizes:
            file, reason = next(iter(self._unreadable.items()))
            raise SampleError(f"The pictures in {self._folder} cannot be read, such as {file} ({reason}).")
        if len(sizes) != 1:
            raise SampleError(
                f"{title} leaves its size open, and the pictures in {self._folder} do not have one size. "
                "Set samples.image.size to [height, width]."
            )
        width, height = sizes.pop()
        return shape._replace(
            height=height if shape.height == OPEN else shape.height, width=width if shape.width == OPEN else shape.width
        )

    def _find_classes(self) -> int | None:
        """Returns the depth of the class folders, below any wrapping folder or split into train and test.

        It also narrows the files to those that will be used. Returns None if there are no class folders.
        """
        if (classes := find_class_folders(self._files)) is None:
            return None
        if classes.loose_files:
            self.note(Finding.LOOSE_PICTURES, len(classes.loose_files), classes.loose_files)
        self._files, self.known_labels = classes.files, classes.names
        return classes.level

    def _load(self, file: str, side: int | None = None, *, keep_alpha: bool = False) -> Image.Image | None:
        """Returns the picture, or records why it is unreadable and returns None.

        A large JPEG is decoded at a fraction of its size, but at no less than twice `side`.
        """
        try:
            with warnings.catch_warnings(action="ignore"), Image.open(self._folder / file, formats=FORMATS) as picture:
                if side:
                    picture.draft(None, (2 * side, 2 * side))
                return as_shown(picture, keep_alpha=keep_alpha)
        except UnidentifiedImageError:
            self._unreadable[file] = "not a format that litepick reads"
        except Exception as error:  # noqa: BLE001 - Pillow's decoders raise all kinds on a damaged file
            self._unreadable[file] = getattr(error, "strerror", None) or str(error)
        return None

    def _pixels(self, picture: Image.Image) -> Array:
        height, width, channels, channels_first = self.shape
        resized = _resized(picture.convert(_MODES[channels]), (width, height), self._settings)
        pixels = np.asarray(resized).reshape(height, width, channels)
        if self._settings.channels == "bgr":
            pixels = pixels[..., ::-1]
        return pixels.transpose(2, 0, 1) if channels_first else pixels


def read_header(path: Path) -> Header | None:
    """Returns None for a damaged file, which reading the samples reports."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as picture:
            tags, size = picture.getexif(), picture.size
            if picture.format == "TIFF":  # Pillow gives the upright size of this format, and the stored size of others
                size = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
            return Header(size, _TURNS.get(tags.get(ExifTags.Base.Orientation, 1), NO_TURN))
    except Exception:  # noqa: BLE001 - Pillow's decoders raise all kinds on a damaged file
        return None


def picture_sizes(folder: Path) -> list[tuple[int, int]]:
    """Returns the height and width, as a viewer shows them, of a few hundred of the folder's readable pictures."""
    files = sorted(visible_files(folder, SUFFIXES))
    headers = (read_header(folder / files[number]) for number in spread_over(len(files), _PICTURES_FOR_SIZES))
    return [header.upright_size[::-1] for header in headers if header]


def _resized(picture: Image.Image, size: tuple[int, int], settings: ImageSettings) -> Image.Image:
    """`size` is the width and the height, as in Pillow."""
    if settings.resizing == "pad":
        return ImageOps.pad(picture, size, Image.Resampling.BILINEAR)
    if settings.resizing == "stretch":
        return picture.resize(size, Image.Resampling.BILINEAR)
    # `bleed` is the share that is cut off at each edge, before the largest centred box is taken from the remainder.
    return ImageOps.fit(picture, size, Image.Resampling.BILINEAR, bleed=(1 - (settings.crop_fraction or 1)) / 2)

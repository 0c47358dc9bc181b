"""Reads a folder of pictures whose labels are boxes, from COCO annotations."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from litepick.config.samples import ImageSettings
from litepick.core.errors import SampleError
from litepick.core.wording import listed
from litepick.records.boxes import LABELLED_BOX, NO_OBJECT
from litepick.records.detector import Detector
from litepick.records.rows import Array
from litepick.records.source import TensorSpec
from litepick.samples.categories import match_categories
from litepick.samples.coco import CocoFile, CocoPicture, read_coco, require_inside
from litepick.samples.labels import Labels
from litepick.samples.notices import Finding
from litepick.samples.pictures import NO_TURN, PictureFolder, read_header
from litepick.samples.sample_set import Sample

# An object of which a crop leaves less than this share is not expected to be found, so it counts as a crowd does.
_MIN_VISIBLE_SHARE = 0.5


class AnnotatedPictures(PictureFolder):
    """Only the pictures that the annotations list are samples. One that is listed with no box shows no object."""

    def __init__(
        self,
        folder: Path,
        settings: ImageSettings,
        inputs: list[TensorSpec],
        annotations: list[Path],
        detector: Detector,
        class_names: list[str] | None,
    ) -> None:
        super().__init__(folder, settings, inputs)
        by_file = self._find_pictures([read_coco(path) for path in annotations])
        self._categories = match_categories([coco for coco, _ in by_file], detector, class_names)
        self._boxes = {file: boxes for coco, pictures in by_file for file, boxes in self._labels(coco, pictures)}
        self._most_boxes = max([1, *map(len, self._boxes.values())])

    def stacked_labels(self, labels: list[Array]) -> Labels:
        return Labels(np.stack(labels), self._categories.class_names)

    def _find_classes(self) -> None:
        """The subfolders are no classes here."""

    def _sample(self, file: str, inputs: dict[str, Array]) -> Sample:
        label = np.zeros(self._most_boxes, LABELLED_BOX)
        label["class"] = NO_OBJECT
        label[: len(self._boxes[file])] = self._boxes[file]
        return super()._sample(file, inputs)._replace(label=label)

    def _find_pictures(self, cocos: list[CocoFile]) -> list[tuple[CocoFile, dict[str, CocoPicture]]]:
        """Returns the annotation files that list some of the pictures, each with its entries by the pictures' paths.

        It also narrows the folder's files to those pictures.
        """
        by_name = defaultdict(list)
        for file in self._files:
            by_name[_parts(file)[-1]].append(file)
        listed_in: dict[str, Path] = {}
        by_file, absent = [], []
        for coco in cocos:
            pictures = {}
            for picture in coco.pictures:
                namesakes = by_name.get(_parts(picture.file_name)[-1], [])
                if (match := self._choose_file(namesakes, picture, coco.path)) is None:
                    absent.append(picture.file_name)
                    continue
                if match in listed_in:
                    places = listed(dict.fromkeys(map(str, (listed_in[match], coco.path))))
                    raise SampleError(f"{self._folder / match} is listed twice, in {places}. Keep only one of them.")
                listed_in[match], pictures[match] = coco.path, picture
            by_file += [(coco, pictures)] if pictures else []
        if not listed_in:
            example = f", such as {absent[0]!r}" if absent else ""
            raise SampleError(
                f"The annotations in {listed(str(coco.path) for coco in cocos)} are for other pictures{example}, and "
                f"list none of those in {self._folder}. Give the annotations of these pictures, or move the file away."
            )
        if absent:
            self.note(Finding.ABSENT_PICTURES, len(absent), absent)
        if unlisted := [file for file in self._files if file not in listed_in]:
            self.note(Finding.UNANNOTATED_PICTURES, len(unlisted), unlisted)
        self._files = sorted(listed_in)
        return by_file

    def _choose_file(self, namesakes: list[str], picture: CocoPicture, annotations: Path) -> str | None:
        """Returns the file that an entry means, among those that have its name."""
        if len(namesakes) <= 1:
            return next(iter(namesakes), None)
        wanted = _parts(picture.file_name)
        split = _parts(annotations.stem)[-1].removeprefix("instances_")

        def closeness(file: str) -> tuple[int, bool, bool, bool]:
            parts = _parts(file)
            shared_end = max(count for count in range(1, len(wanted) + 1) if parts[-count:] == wanted[-count:])
            is_under_annotations = (self._folder / file).is_relative_to(annotations.parent)
            return shared_end, is_under_annotations, split in parts[:-1], file.endswith(picture.file_name)

        best, second = sorted(namesakes, key=closeness, reverse=True)[:2]
        if closeness(best) == closeness(second):
            raise SampleError(
                f"{picture.file_name!r} in {annotations} could be {best} or {second}. Write its folder in file_name."
            )
        return best

    def _labels(self, coco: CocoFile, pictures: dict[str, CocoPicture]) -> Iterator[tuple[str, Array]]:
        headers = {file: read_header(self._folder / file) for file in pictures}
        # Most tools draw on the upright picture. One that ignores EXIF gives a sideways picture its stored size.
        ignores_exif = any(
            header and pictures[file].size == header.stored_size != header.upright_size
            for file, header in headers.items()
        )
        for file, picture in pictures.items():
            header = headers[file]
            if header is None:  # reading it reports it as unreadable
                yield file, np.zeros(0, LABELLED_BOX)
                continue
            size = header.stored_size if ignores_exif else header.upright_size
            if picture.size not in (None, size):
                raise SampleError(
                    f"{coco.path} gives {picture.file_name!r} a width and height of {picture.size}, but "
                    f"{self._folder / file} has {size}. Give the pictures that were annotated, at their own size."
                )
            for box in picture.boxes:
                require_inside(box, size, picture, coco.path)
            corners = np.array([(b.top, b.left, b.top + b.height, b.left + b.width) for b in picture.boxes])
            shares = corners.reshape(-1, 2, 2) / size[::-1]
            upright = _turned(shares, header.turn if ignores_exif else NO_TURN)
            yield file, self._in_the_input(upright, header.upright_size, picture)

    def _in_the_input(self, corners: Array, size: tuple[int, int], picture: CocoPicture) -> Array:
        """Moves boxes from shares of the picture to shares of the model's input, and drops any that a crop cuts off."""
        start, length = self._placement(size)
        placed = start + corners * length
        visible = placed.clip(0, 1)
        whole_area, visible_area = ((boxes[:, 1] - boxes[:, 0]).prod(axis=1) for boxes in (placed, visible))
        labels = np.zeros(len(corners), LABELLED_BOX)
        labels["box"] = visible.reshape(-1, 4)
        labels["class"] = [self._categories.classes[box.category] for box in picture.boxes]
        labels["crowd"] = np.array([box.crowd for box in picture.boxes], bool)
        labels["crowd"] |= visible_area < _MIN_VISIBLE_SHARE * whole_area
        return np.asarray(labels[(visible_area > 0) | (whole_area == 0)])

    def _placement(self, size: tuple[int, int]) -> tuple[Array, Array]:
        """Returns where the whole picture starts and how long it is, down and across, in shares of the input."""
        picture, target = np.array(size[::-1]), np.array([self.shape.height, self.shape.width])
        if self._settings.resizing == "pad":  # Pillow pastes it at whole pixels
            filled = np.maximum(np.round(picture * (target / picture).min()), 1)
            return np.round((target - filled) / 2) / target, filled / target
        length = np.ones(2)
        if self._settings.resizing == "crop":
            length = picture * (target / picture).max() / (self._settings.crop_fraction or 1) / target
        return (1 - length) / 2, length


def _turned(corners: Array, turn: tuple[bool, bool, bool]) -> Array:
    """`corners` has the two corners of each box, each as shares down and across."""
    swaps_axes, *flips = turn
    swapped = corners[..., ::-1] if swaps_axes else corners
    return np.sort(np.where(flips, 1 - swapped, swapped), axis=1)


def _parts(path: str) -> list[str]:
    """Splits a path as any system writes it, without regard to letter case or to the way that accents are stored."""
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")

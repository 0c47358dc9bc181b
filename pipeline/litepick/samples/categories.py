"""Matches the categories of COCO annotations to a detector's classes."""

from typing import NamedTuple

from litepick.core.errors import SampleError, suggest
from litepick.core.wording import listed
from litepick.records.detector import Detector
from litepick.samples.coco import CocoFile
from litepick.samples.labels import class_numbers, normalised

UNUSED_CLASS = "???"


class MatchedCategories(NamedTuple):
    classes: dict[str, int]  # the model's class for each category's name
    class_names: list[str]


def match_categories(files: list[CocoFile], detector: Detector, class_names: list[str] | None) -> MatchedCategories:
    """Matches by name. For a model without names the ids give the order, which the source's boxes must confirm."""
    if class_names:
        return MatchedCategories(_by_name(files, detector, class_names), class_names)
    if any(file.categories != files[0].categories for file in files):
        raise _needs_names(f"{listed(str(file.path) for file in files)} number their categories differently")
    categories = files[0].categories
    classes = dict(zip(sorted(categories), _classes_of_ids(sorted(categories), detector, files[0]), strict=True))
    names = {number: categories[category_id] for category_id, number in classes.items()}
    class_names = [names.get(number, UNUSED_CLASS) for number in range(max(names) + 1)]
    return MatchedCategories({name: number for number, name in names.items()}, class_names)


def _by_name(files: list[CocoFile], detector: Detector, class_names: list[str]) -> dict[str, int]:
    own_names = class_names[detector.label_offset :]
    numbers, classes = class_numbers(own_names), {}
    for file in files:
        for name in dict.fromkeys(box.category for picture in file.pictures for box in picture.boxes):
            if normalised(name) not in numbers:
                nearest = suggest(name, own_names).partition("Choose from")[0]
                raise SampleError(
                    f"The category {name!r} in {file.path} is none of the model's classes ({listed(own_names, 8)}). "
                    f"{nearest}Rename it, remove its boxes, or give the model's names in model.labels."
                )
            classes[name] = numbers[normalised(name)]
    return classes


def _classes_of_ids(ids: list[int], detector: Detector, file: CocoFile) -> list[int]:
    """Returns a class for each of the sorted ids, by the conventions that training libraries follow."""
    count = detector.class_count
    if ids and count in (None, len(ids)):
        return list(range(len(ids)))
    # A model that was trained on ids with gaps has a class for each id up to the highest, from 0 or from 1.
    for first_id in (0, 1):
        if ids and count and ids[0] >= first_id and ids[-1] == count - 1 + first_id:
            return [category_id - first_id for category_id in ids]
    raise _needs_names(f"{file.path} has {len(ids)} categories for the model's {count} classes")


def _needs_names(problem: str) -> SampleError:
    return SampleError(f"The model has no class names, and {problem}. List its classes in order in model.labels.")

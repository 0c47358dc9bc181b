"""What every reader of samples offers, and how their arrays are matched to a model's inputs."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from litepick.core.errors import SampleError, suggest
from litepick.core.terminal import tell_and_log
from litepick.core.wording import printable
from litepick.records.rows import Array
from litepick.records.source import TensorSpec
from litepick.samples.notices import Finding, Notice
from litepick.samples.shapes import Shape, fits

T = TypeVar("T")

LABEL_NAMES = ("y", "label", "labels", "target", "targets", "class", "classes", "category")
# These are the names that the array for a model's only input may have, in order of preference.
_INPUT_NAMES = ("x", "x_test", "x_val", "x_valid", "test_x", "test_images", "val_images")


class Sample(NamedTuple):
    """One sample, as it was saved. `litepick.samples.feed` makes it fit the model."""

    place: str  # for messages, such as "data.csv, line 7"
    inputs: dict[str, Array]  # by the names of the model's inputs
    label: Array | None = None
    digest: bytes | None = None  # the hash of its file, if it has a file of its own


class SampleSet(ABC):
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.notices: dict[Finding, Notice] = {}
        # The labels of the whole set, if the reader knows them without reading every sample.
        self.known_labels: set[str] = set()
        self.labels_may_be_notes = False  # the labels were guessed only from being a column of text

    @property
    def warnings(self) -> tuple[str, ...]:
        """The warnings without any text from the samples, so that they may be shipped."""
        return tuple(notice.public for notice in self.notices.values())

    @property
    def private_warnings(self) -> tuple[str, ...]:
        """The warnings with the names of files and columns, for an error or the terminal."""
        return tuple(notice.private for notice in self.notices.values())

    def note(self, finding: Finding, count: int = 0, details: Iterable[str] = ()) -> None:
        self.notices[finding] = Notice(finding, count, tuple(details))

    def show_details(self) -> None:
        for notice in self.notices.values():
            if notice.details:
                tell_and_log(printable(notice.private))

    @abstractmethod
    def count(self) -> int:
        """Returns the number of samples. This may take a pass over the whole set."""

    @abstractmethod
    def read(self, numbers: Sequence[int]) -> Iterator[Sample]:
        """Yields the samples with these rising numbers. It skips any that are unusable or past the end."""

    def scan(self) -> Iterator[Sample]:
        """Yields every sample in order, even an unusable one. A sample with a `digest` may come without its inputs."""
        return self.read(range(self.count()))

    def first(self) -> Sample:
        for sample in self.read(range(min(self.count(), 100))):
            return sample
        raise SampleError(" ".join([f"{self.origin} holds no samples.", *self.private_warnings]))


def numbered(items: Iterable[T], numbers: Iterable[int]) -> Iterator[T]:
    """Yields the items at these rising positions. Positions past the end yield nothing."""
    remaining, position = iter(items), 0
    for number in numbers:
        yield from itertools.islice(remaining, number - position, number - position + 1)
        position = number + 1


class Names(NamedTuple):
    inputs: dict[str, str]  # the array for each of the model's inputs
    label: str | None
    unused: list[str]


def match_names(shapes: Mapping[str, Shape], inputs: list[TensorSpec], label: str | int | None, origin: str) -> Names:
    """Finds the array for each input and for the labels.

    `shapes` has the shape of one sample of each array. Arrays are never matched by their position, since converters
    reorder a model's inputs.
    """
    by_input = {spec.name: name for spec in inputs if (name := find_name([spec.name], shapes))}
    others = [name for name in shapes if name not in by_input.values()]
    label_name = find_name(LABEL_NAMES if label is None else [str(label)], others)
    if label is not None and label_name is None:
        raise SampleError(f"samples.label is {label!r}, but {origin} has no such array. {suggest(str(label), shapes)}")
    if len(inputs) == 1 and not by_input:
        by_input = {inputs[0].name: _lone_input({n: shapes[n] for n in others if n != label_name}, inputs[0], origin)}
    for spec in inputs:
        if spec.name not in by_input:
            raise SampleError(
                f"{origin} has no array for the input {spec.name!r}, only {_listed(shapes)}. "
                f"Save one array for each input, by name: {_listed(wanted.name for wanted in inputs)}."
            )
    others = [name for name in others if name not in by_input.values()]
    if label_name is None and len(inputs) == 1:
        name = by_input[inputs[0].name].lower()
        label_name = find_name([name.replace("x", "y", 1), name.replace("images", "labels")], others)
    return Names(by_input, label_name, [name for name in others if name != label_name])


def find_name(wanted: Iterable[str], present: Iterable[str]) -> str | None:
    """Returns the first of `wanted` that is present, as it is spelled there. Case and outer spaces are ignored."""
    spellings = list(present)
    for name in wanted:
        if name in spellings:
            return name
        for spelling in spellings:
            if spelling.strip().lower() == name.lower():
                return spelling
    return None


def _lone_input(shapes: Mapping[str, Shape], spec: TensorSpec, origin: str) -> str:
    if name := find_name(_INPUT_NAMES, shapes):
        return name
    fitting = [name for name, shape in shapes.items() if len(shapes) == 1 or fits(shape, spec)]
    if len(fitting) != 1:
        raise SampleError(
            f"Cannot tell which array in {origin} is for the input {spec.name!r} {spec.shape}: it has "
            f"{_listed(shapes)}. Save it as {spec.name!r} or 'x', and its labels as 'y'."
        )
    return fitting[0]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"

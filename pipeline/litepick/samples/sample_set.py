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
# What a lone input's array may be called, the held-out ones first.
_INPUT_NAMES = ("x", "x_test", "x_val", "x_valid", "test_x", "test_images", "val_images")


class Sample(NamedTuple):
    """As it was saved. `litepick.samples.values` makes it fit the model."""

    place: str  # for messages, such as "data.csv, line 7"
    inputs: dict[str, Array]  # by the model's names
    label: Array | None = None
    digest: bytes | None = None  # of its file, if it has one of its own


class SampleSet(ABC):
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.notices: dict[Finding, Notice] = {}
        self.known_labels: set[str] = set()  # those of the whole set, where that costs nothing
        self.labels_may_be_notes = False  # nothing but their being text says that they are labels

    @property
    def warnings(self) -> tuple[str, ...]:
        """They hold no text of the samples, and may be shipped."""
        return tuple(notice.public for notice in self.notices.values())

    @property
    def private_warnings(self) -> tuple[str, ...]:
        """The same with the names of files and columns, for an error or the terminal."""
        return tuple(notice.private for notice in self.notices.values())

    def note(self, finding: Finding, count: int = 0, details: Iterable[str] = ()) -> None:
        self.notices[finding] = Notice(finding, count, tuple(details))

    def show_details(self) -> None:
        for notice in self.notices.values():
            if notice.details:
                tell_and_log(printable(notice.private))

    @abstractmethod
    def count(self) -> int:
        """It may take a pass over the set."""

    @abstractmethod
    def read(self, numbers: Sequence[int]) -> Iterator[Sample]:
        """The samples with these rising numbers, one at a time, less any that are unusable or past the end."""

    def scan(self) -> Iterator[Sample]:
        """Every sample in order, none left out. One that has a `digest` may come without its inputs."""
        return self.read(range(self.count()))

    def first(self) -> Sample:
        for sample in self.read(range(min(self.count(), 100))):
            return sample
        raise SampleError(" ".join([f"{self.origin} holds no samples.", *self.private_warnings]))


def numbered(items: Iterable[T], numbers: Iterable[int]) -> Iterator[T]:
    """The items at these rising positions, as far as there are any."""
    rest, position = iter(items), 0
    for number in numbers:
        yield from itertools.islice(rest, number - position, number - position + 1)
        position = number + 1


class Names(NamedTuple):
    inputs: dict[str, str]  # the array for each of the model's inputs
    label: str | None
    unused: list[str]


def match_names(shapes: Mapping[str, Shape], inputs: list[TensorSpec], label: str | int | None, origin: str) -> Names:
    """`shapes` has one sample's shape for each array. Position never decides: converters reorder inputs."""
    found = {spec.name: name for spec in inputs if (name := find_name([spec.name], shapes))}
    others = [name for name in shapes if name not in found.values()]
    label_name = find_name(LABEL_NAMES if label is None else [str(label)], others)
    if label is not None and label_name is None:
        raise SampleError(f"samples.label is {label!r}, but {origin} has no such array. {suggest(str(label), shapes)}")
    if len(inputs) == 1 and not found:
        found = {inputs[0].name: _lone_input({n: shapes[n] for n in others if n != label_name}, inputs[0], origin)}
    for spec in inputs:
        if spec.name not in found:
            raise SampleError(
                f"{origin} has no array for the input {spec.name!r}, only {_listed(shapes)}. "
                f"Save one array for each input, by name: {_listed(each.name for each in inputs)}."
            )
    others = [name for name in others if name not in found.values()]
    if label_name is None and len(inputs) == 1:
        name = found[inputs[0].name].lower()
        label_name = find_name([name.replace("x", "y", 1), name.replace("images", "labels")], others)
    return Names(found, label_name, [name for name in others if name != label_name])


def find_name(wanted: Iterable[str], present: Iterable[str]) -> str | None:
    """The first of `wanted` that is present, as it is spelled there: case and surrounding spaces aside."""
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

"""Turns labels, however they were saved, into class numbers or into targets for a regression."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from litepick.core.errors import SampleError, suggest
from litepick.core.files import decode_text
from litepick.records.boxes import are_boxes, objects_in
from litepick.records.rows import Array

_MAX_NAMES_SHOWN = 12
_SET_THE_ORDER = "list the classes in the model's order in model.labels"


class Labels(NamedTuple):
    values: Array | None  # int64 for classes; None if the labels cannot be used
    class_names: list[str] | None
    # The warning goes into the manifest, so it quotes only class names, which the manifest holds anyway.
    warning: str | None = None
    # The labels in the order in which they were numbered, if that order is only a guess.
    guessed: list[str] | None = None


def classes_in(label: Array | None) -> list[Hashable]:
    """Returns the classes in one sample's label, as they were saved. The target of a regression has none."""
    if label is not None and are_boxes(label):
        return list(np.unique(objects_in(label)["class"]).tolist())
    if label is None or label.dtype.kind not in "biufSU" or not label.size:
        return []
    if label.size > 1 and label.dtype.kind not in "SU" and label.min() >= 0 and label.max() <= 1:
        scores = np.squeeze(label)
        if scores.ndim == 1 or np.allclose(scores.sum(axis=-1), 1, atol=1e-3):  # multi-hot or one-hot
            return list(np.unique(np.nonzero(scores >= 0.5)[-1]).tolist())
    values = [label.item()] if label.size == 1 else np.unique(label).tolist()
    return values if all(not isinstance(value, float) or value.is_integer() for value in values) else []


def encode_labels(saved: list[Array], known: set[str], class_names: list[str] | None, class_counts: set[int]) -> Labels:
    """Turns the saved labels into class numbers or regression targets.

    `known` adds the class names of samples that were not kept. `class_counts` holds the number of classes that each
    output would have as a classifier.
    """
    if len({np.squeeze(label).shape for label in saved}) > 1:
        raise SampleError("The samples' labels differ in shape. Pad them to one shape, or leave them out.")
    values = np.stack([np.squeeze(label) for label in saved])
    if values.dtype.kind in "SU":
        texts = [decode_text(text) if isinstance(text, bytes) else text for text in values.ravel().tolist()]
        try:
            numbers = np.array(texts, np.float64).reshape(values.shape)
            known_numbers = np.array(sorted(known), np.float64)
        except ValueError:
            labels = _from_names([text.strip() for text in texts], known, class_names, class_counts)
            return labels._replace(values=None if labels.values is None else labels.values.reshape(values.shape))
        labels = _from_numbers(numbers, known_numbers, class_names, class_counts)
        # Class folders that are named 0, 1, 2 and so on may still have had another order in training, so their order
        # counts as a guess.
        names = [str(number) for number in range(len(np.union1d(numbers, known_numbers)))]
        is_every_class = len(names) in class_counts and {*texts, *known} == set(names) and not class_names
        return labels._replace(guessed=names) if is_every_class else labels
    if values.dtype.kind not in "biuf":
        raise SampleError(f"The samples' labels are of type {values.dtype}. Give numbers or class names.")
    return _from_numbers(values, np.empty(0), class_names, class_counts)


def _from_numbers(values: Array, known: Array, class_names: list[str] | None, class_counts: set[int]) -> Labels:
    if not np.isfinite(values).all():
        raise SampleError("Some of the samples' labels are NaN or infinite. Drop those samples.")
    if values.ndim > 1 and values.min() >= 0 and np.allclose(values.sum(axis=-1), 1, atol=1e-3):
        return Labels(values.argmax(axis=-1), class_names)  # the labels are one-hot, perhaps with smoothing
    if values.dtype.kind == "f" and (np.abs(values).max() > 2**53 or not np.array_equal(values, np.round(values))):
        return Labels(values, class_names)
    if values.ndim > 1:
        return Labels(values if values.dtype.kind in "iu" else values.astype(np.int64), class_names)
    values = values.astype(np.int64)
    distinct = np.union1d(values, known.astype(np.int64))
    if class_names and set(map(str, distinct)) <= set(class_names):
        return _from_names(list(map(str, values)), set(), class_names, class_counts)
    if len(distinct) in class_counts and (distinct[0] < 0 or distinct[-1] >= max(class_counts)):
        message = f"The labels {_short_list(map(str, distinct))} were taken for the classes 0 to {len(distinct) - 1}."
        warning = f"{message} If that is wrong, {_SET_THE_ORDER}."
        names = list(map(str, distinct))
        return Labels(np.searchsorted(distinct, values), class_names or names, warning, names)
    return Labels(values, class_names)


def _from_names(texts: list[str], known: set[str], class_names: list[str] | None, class_counts: set[int]) -> Labels:
    distinct = sorted({normalised(text): text for text in sorted({*texts, *known}, reverse=True)}.values())
    if class_names:
        numbers = class_numbers(class_names)
        unknown = [name for name in distinct if normalised(name) not in numbers]
        if not unknown:
            return Labels(np.array([numbers[normalised(text)] for text in texts]), class_names)
        if len(unknown) < len(distinct):
            nearest = suggest(unknown[0], class_names).partition("Choose from")[0]
            raise SampleError(
                f"The label {unknown[0]!r} is none of the model's classes ({_short_list(class_names)}). "
                f"{nearest}Rename it, or {_SET_THE_ORDER}."
            )
    if len(distinct) not in class_counts:
        message = (
            f"The samples' {len(distinct):,} different labels do not match the model's classes, and were not used."
        )
        return Labels(None, class_names, f"{message} To use them, {_SET_THE_ORDER}.")
    numbers = class_numbers(distinct)
    message = "The classes were taken to be in alphabetical order, as Keras numbers them"
    values = np.array([numbers[normalised(text)] for text in texts])
    if class_names:
        unmatched = f"No label is among the model's classes ({_short_list(class_names)})."
        return Labels(values, class_names, f"{unmatched} {message}. To be sure, use the same names in both.", distinct)
    return Labels(values, distinct, f"{message}: {_short_list(distinct)}. To be sure, {_SET_THE_ORDER}.", distinct)


def class_numbers(names: list[str]) -> dict[str, int]:
    """Maps each accepted spelling of a class name to its number. Of two equal names, the first wins.

    A name also matches without the synonyms that ImageNet's lists add after a comma, and with its number in front, as
    in `0 cat`.
    """
    numbered = list(enumerate(names))[::-1]
    first_words = {normalised(name.partition(",")[0]): number for number, name in numbered}
    with_numbers = {normalised(f"{number} {name}"): number for number, name in numbered}
    return with_numbers | first_words | {normalised(name): number for number, name in numbered}


def normalised(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()


def _short_list(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:_MAX_NAMES_SHOWN]) + (", ..." if len(listed) > _MAX_NAMES_SHOWN else "")

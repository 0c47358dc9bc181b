"""Sums up what the source answers on each of some samples, so that `diff` can tell when the answers change."""

import hashlib
from collections import Counter
from collections.abc import Iterator

import numpy as np

from litepick.accuracy.answers import top_classes
from litepick.accuracy.outputs import finite_row
from litepick.accuracy.scores import read_labels
from litepick.core.layout import EntryPointFolder
from litepick.records.roles import Classes, Detections, Role, Roles
from litepick.records.rows import Array, Row, Rows, spread_over
from litepick.records.source import SampleInfo
from litepick.records.values import AnswerDigest

# Three bytes tell a few thousand samples apart, and are too few to find a sample by.
_HASH_BYTES = 3
_MAX_SAMPLES = 256
_MIN_SAMPLES_PER_CLASS = 8  # a rare class keeps this many samples, even beyond `_MAX_SAMPLES`
_MAX_CHANNELS = 32


def digest_answers(folder: EntryPointFolder, roles: Roles, info: SampleInfo) -> dict[str, AnswerDigest]:
    """Returns a digest for each output.

    The samples with the lowest hashes are kept, so that two draws from one set share most of them.
    """
    if info.kind != "real" or not roles.by_output:
        return {}
    answers: dict[str, dict[str, Array]] = {name: {} for name in roles.by_output}
    for key, outputs, label in _samples(folder, info):
        for name, (role, *_) in roles.by_output.items():
            answer = _answer(role, outputs[name])
            # A wrong answer is left out, since the model is no worse if that answer changes.
            if not (name == roles.labelled and _names_one_class(role, answer) and answer != label):
                answers[name][key] = answer
    digests = {}
    for name, (role, *_) in roles.by_output.items():
        is_list = isinstance(role, Detections) and role.listed
        if (by_key := dict(sorted(answers[name].items()))) and not is_list:
            is_class = _names_one_class(role, next(iter(by_key.values())))
            digests[name] = _digest_classes(by_key) if is_class else _digest_channels(by_key)
    return digests


def _samples(folder: EntryPointFolder, info: SampleInfo) -> Iterator[tuple[str, Row, Array | None]]:
    """Yields the hash, the outputs and the label of each sample.

    A row is split into the samples of its batch, since another draw would batch them differently.
    """
    labels = read_labels(folder.labels)
    rows = zip(Rows(folder.evaluation).without(info.state), map(finite_row, Rows(folder.reference)), strict=True)
    for number, (inputs, outputs) in enumerate(rows):
        sizes = {np.shape(values)[:1] for values in (*inputs.values(), *outputs.values())}
        batch = max(sizes.pop(), default=1) if len(sizes) == 1 else 1
        for index in range(batch):
            part = slice(index, index + 1) if batch > 1 else ...
            content = b"".join(inputs[name][part].tobytes() for name in sorted(inputs))
            label = None if labels is None else labels[number].reshape(batch, -1)[index].flat[0]
            key = hashlib.blake2s(content, digest_size=_HASH_BYTES).hexdigest()
            yield key, {name: values[part] for name, values in outputs.items()}, label


def _answer(role: Role, values: Array) -> Array:
    """Returns the sample's class if the output names just one, or else the means of some of its channels."""
    if isinstance(role, Classes) and role.exclusive and (classes := top_classes(role, values)).size == 1:
        return classes
    axis = role.axis if isinstance(role, Classes) else -1
    channels = np.moveaxis(values, axis, -1).reshape(-1, values.shape[axis])
    return np.asarray(channels[:, spread_over(channels.shape[1], _MAX_CHANNELS)].mean(axis=0, dtype=np.float64))


def _names_one_class(role: Role, answer: Array) -> bool:
    return isinstance(role, Classes) and answer.dtype.kind == "i"


def _digest_classes(by_key: dict[str, Array]) -> AnswerDigest:
    seen: Counter[int] = Counter()
    entries = []
    for position, (key, answer) in enumerate(by_key.items()):
        seen[index := int(answer[0])] += 1
        if index >= 0 and (position < _MAX_SAMPLES or seen[index] <= _MIN_SAMPLES_PER_CLASS):
            entries.append(f"{key}:{index:x}")
    return AnswerDigest(kind="classes", answers=" ".join(entries))


def _digest_channels(by_key: dict[str, Array]) -> AnswerDigest:
    """Stores a bit for each channel of each sample, which says whether it is above that channel's median."""
    table = np.array(list(by_key.values()))
    bits = (table > np.median(table, axis=0)) @ (1 << np.arange(table.shape[1]))
    entries = (f"{key}:{answer:x}" for key, answer in zip(by_key, bits[:_MAX_SAMPLES].tolist(), strict=False))
    return AnswerDigest(kind="channels", channels=table.shape[1], answers=" ".join(entries))

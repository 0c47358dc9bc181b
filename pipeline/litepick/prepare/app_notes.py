"""Finds the output that the class names belong to, and writes what an app needs into the file's metadata."""

import math
from pathlib import Path

import numpy as np

from litepick.prepare.labels import labels_in
from litepick.records.rows import Rows
from litepick.records.source import Classifier, Image, Source, TensorSpec
from litepick.samples.image import as_raw_pixels
from litepick.tflite import metadata
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import save_graph


def find_classifier(outputs: list[TensorSpec], labels: list[str] | None, reference: Path) -> Classifier | None:
    """Returns the output that the labels name, or None unless exactly one output fits them."""
    sizes = {spec.name: math.prod(spec.shape) for spec in outputs}
    # A batch of two single values is not a score for each of two labels.
    unbatched = [spec.name for spec in outputs if len(spec.shape) < 2 or spec.shape[0] == 1]
    fitting = [name for name in unbatched if sizes[name] == len(labels or ())]
    if labels and len(fitting) == 1:
        return Classifier(output=fitting[0], scores="per_label")
    if labels and len(labels) == 2 and list(sizes.values()) == [1] and reference.exists():
        (name,) = sizes
        values = np.array([row[name] for row in Rows(reference)])
        if values.dtype.kind == "f":
            is_probability = values.min() >= 0 and values.max() <= 1
            return Classifier(output=name, scores="one_probability" if is_probability else "one_logit")
    return None


def write_metadata(model: Path, source: Source) -> None:
    """Writes the pixel scaling and the class names into the file, from which every variant inherits them.

    A file whose metadata says all of that already is left as it is.
    """
    graph = read_graph(model)
    entry_point = source.main_entry_point
    main = graph.subgraph(entry_point.signature)
    pixels = {spec.name: _pixels(spec.image) for spec in entry_point.inputs if spec.image}
    stated = {spec.name: metadata.stated_pixels(graph, main.index, spec.index) for spec in entry_point.inputs}
    raw = {spec.name: as_raw_pixels(spec, stated[spec.name]) for spec in entry_point.inputs}
    pixels = {
        name: ours for name, ours in pixels.items() if not (_agree(ours, stated[name]) or _agree(ours, raw[name]))
    }
    per_label = entry_point.classifier and entry_point.classifier.scores == "per_label"
    is_packed = metadata.label_files(graph) and labels_in(model) == entry_point.labels
    labelled = entry_point.classifier.output if entry_point.classifier and per_label and not is_packed else None
    if not pixels and labelled is None:
        return

    # An app may read the files that were packed already, so those keep their names and bytes.
    label_file = "litepick_labels.txt" if "labels.txt" in graph.attachments else "labels.txt"
    inputs = [metadata.TensorNote(spec.name, pixels.get(spec.name)) for spec in _in_file_order(entry_point.inputs)]
    outputs = [
        metadata.TensorNote(spec.name, label_file=label_file if spec.name == labelled else None)
        for spec in _in_file_order(entry_point.outputs)
    ]
    graph.metadata[metadata.NAME] = memoryview(metadata.with_notes(graph, source.name, main.index, inputs, outputs))
    if labelled is not None:
        lines = (" ".join(label.splitlines()) for label in entry_point.labels or ())
        graph.attachments[label_file] = "".join(f"{line}\n" for line in lines).encode()
    save_graph(graph, model)


def _pixels(image: Image) -> metadata.Pixels:
    gain, offset = map(np.array, image.scaling())
    # Libraries that read the metadata assume that channels come last. For any other layout the colour space is left
    # out, so that they refuse the model instead of misreading it.
    channels = image.channels if image.layout == "nhwc" and image.channels in ("rgb", "grey") else None
    return metadata.Pixels((-offset / gain).tolist(), (1 / gain).tolist(), channels)


def _agree(ours: metadata.Pixels, theirs: metadata.Pixels | None) -> bool:
    if theirs is None or ours.channels != theirs.channels or len(theirs.mean) not in (1, len(ours.mean)):
        return False
    return bool(np.allclose(ours.mean, theirs.mean, atol=1e-3) and np.allclose(ours.std, theirs.std))


def _in_file_order(specs: list[TensorSpec]) -> list[TensorSpec]:
    return sorted(specs, key=lambda spec: spec.index)

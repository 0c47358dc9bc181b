"""Prepares samples for a tiny real model, and reads back what was written."""

from dataclasses import dataclass

import numpy as np

from litepick.config.samples import SampleSettings
from litepick.core.layout import SourceFolder
from litepick.records.rows import Rows
from litepick.records.source import Quantization, SampleInfo, TensorSpec
from litepick.samples.prepare import prepare_samples
from tests.support.graphs import SIGNATURE, Net


def spec(shape, dtype="float32", quantization=None, name="image"):
    scaled = Quantization(scale=quantization[0], zero_point=quantization[1]) if quantization else None
    return TensorSpec(name=name, shape=list(shape), dtype=dtype, quantization=scaled)


def model_taking(inputs, classes=3):
    net = Net()
    for each in inputs:
        net.input(each.name, each.shape, each.dtype)
    return net.output("scores", net.op("SOFTMAX", [net.weights([1, classes])], beta=1.0)).build()


@dataclass
class Prepared:
    info: SampleInfo
    ranges: dict
    class_names: list | None
    evaluation: Rows
    calibration: Rows
    labels: np.ndarray | None
    images: dict

    def judging(self, name="image"):
        return np.concatenate([row[name] for row in self.evaluation])

    def calibrating(self, name="image"):
        return np.concatenate([row[name] for row in self.calibration])

    def labelled(self, name="image"):
        """(values, label) for each sample that judges, whatever the shuffle."""
        return sorted(zip(self.judging(name).reshape(len(self.labels), -1).tolist(), self.labels.tolist(), strict=True))


def prepare(work, origin, *inputs, classes=3, class_names=None, model=None, **settings):
    """No row calibrates unless the test asks for it."""
    folder = SourceFolder(work / "source").entry_point(SIGNATURE)
    folder.root.mkdir(parents=True, exist_ok=True)
    folder.model.write_bytes(model or model_taking(inputs, classes))
    found = prepare_samples(
        None if origin is None else str(origin),
        SampleSettings(**{"calibration_rows": 0, **settings}),
        list(inputs),
        folder,
        model=folder.model,
        class_names=class_names,
    )
    labels = np.load(folder.labels) if folder.labels.exists() else None
    return Prepared(
        found.info,
        found.ranges,
        found.class_names,
        Rows(folder.evaluation),
        Rows(folder.calibration),
        labels,
        found.images,
    )

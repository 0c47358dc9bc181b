"""Runs the layers of a .mlmodel in order. Every tensor in that format is float32."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from litepick.core.errors import ModelError
from litepick.records.rows import Row
from litepick.variants.coreml.errors import InvalidModel
from litepick.variants.coreml.evaluate.functions import as_input, classify
from litepick.variants.coreml.evaluate.plain_layers import PLAIN_LAYERS
from litepick.variants.coreml.evaluate.weighted_layers import WEIGHTED_LAYERS, Layer, mixes_float_widths
from litepick.variants.coreml.library import ct

Step = Callable[[Row], None]  # reads and writes the tensors, by name


class Network:
    def __init__(self, path: Path) -> None:
        spec = ct.proto.Model_pb2.Model.FromString(path.read_bytes())
        network = getattr(spec, spec.WhichOneof("Type"))
        self._step = self._sequence(network)
        self._description = spec.description
        if any(step.scaler != type(step.scaler)(channelScale=1) for step in network.preprocessing):
            raise ModelError("litepick cannot run Core ML's own image scaler")
        self._labels = list(spec.neuralNetworkClassifier.stringClassLabels.vector)
        self._scores = spec.neuralNetworkClassifier.labelProbabilityLayerName
        self.ops_run = 0

    def run(self, inputs: Row) -> dict[str, Any]:
        description = self._description
        values = {
            feature.name: as_input(inputs[feature.name], feature).astype(np.float32) for feature in description.input
        }
        self._step(values)
        if self._labels:
            answers = classify(values[self._scores], self._labels)
            values.update(
                zip((description.predictedFeatureName, description.predictedProbabilitiesName), answers, strict=True)
            )
        return {feature.name: values[feature.name] for feature in description.output}

    def _sequence(self, network: Any) -> Step:
        steps = [self._step_for(layer) for layer in network.layers]

        def run(values: Row) -> None:
            self.ops_run += len(steps)
            for step in steps:
                step(values)

        return run

    def _step_for(self, layer: Any) -> Step:
        kind = layer.WhichOneof("layer")
        p = getattr(layer, kind)
        if kind == "branch":
            return partial(_branch, layer.input[0], self._sequence(p.ifBranch), self._sequence(p.elseBranch))
        if kind == "loop" and p.conditionVar:
            return partial(_loop, p.conditionVar, self._sequence(p.conditionNetwork), self._sequence(p.bodyNetwork))
        if kind not in WEIGHTED_LAYERS and kind not in PLAIN_LAYERS:
            raise ModelError(f"litepick cannot run the Core ML layer {kind}")
        if kind in WEIGHTED_LAYERS and mixes_float_widths(p):
            raise InvalidModel(
                f"Core ML would refuse the {kind} layer {layer.name!r}: its weights and its bias are floats of "
                "different widths"
            )
        function = WEIGHTED_LAYERS[kind](p) if kind in WEIGHTED_LAYERS else partial(PLAIN_LAYERS[kind], p)
        return partial(_compute, function, list(layer.input), list(layer.output))


def _compute(function: Layer, reads: list[str], writes: list[str], values: Row) -> None:
    result = function(*(values[name] for name in reads))
    for name, array in zip(writes, result if isinstance(result, list) else [result], strict=True):
        values[name] = np.atleast_1d(np.asarray(array, np.float32))


def _branch(flag: str, if_true: Step, if_false: Step, values: Row) -> None:
    (if_true if values[flag].item() else if_false)(values)


def _loop(flag: str, condition: Step, body: Step, values: Row) -> None:
    condition(values)
    while values[flag].item():
        body(values)
        condition(values)

"""Bundles written by the real `write_bundle`, from tiny real models and plans that a test spells out."""

import json
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from litepick.bundle.write import write_bundle
from litepick.config.delegate import DelegateSettings
from litepick.core.files import sha256, size_in_bytes
from litepick.core.layout import SourceFolder
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Artifact
from litepick.records.check import Check, CheckedVariant
from litepick.records.plan import DeviceClass, Plan, Step, StepEvidence
from litepick.records.rows import Rows
from litepick.records.selection import Selection
from litepick.records.source import HalfPrecision, Quantization, SampleInfo, TensorSpec
from litepick.samples.hints import ModelHints
from litepick.samples.synthetic import synthetic_rows
from litepick.tflite.session import Session
from tests.support.entry_points import a_source
from tests.support.graphs import SIGNATURE, Net

FEATURE_PREFIX = "ml_"  # Core ML's names need not be the source's
PASSED = Accuracy(status="passed", detail="within the limits", top1=0.98, source_top1=0.99)


def step(delegate, artifact="fp32", requires=None, **options):
    """With the delegate's default options, but for those given."""
    return Step(
        delegate=delegate,
        artifact=artifact,
        options=DelegateSettings().combinations(delegate)[0] | options,
        requires=requires or {},
        coverage=1.0,
        latency_ms=None,
        evidence=StepEvidence(latency=None, coverage="predicted", accuracy=None),
    )


def plan(*chain, **classes):
    """Each class is `name=(match, chain)`."""
    device_classes = [DeviceClass(name=name, match=match, chain=steps) for name, (match, steps) in classes.items()]
    return Plan(delegate=chain[0].delegate, why="the test says so", chain=list(chain), device_classes=device_classes)


def arithmetic():
    """`sum` = 2 * `a` + `b`, and `twice` = 2 * `a`. Simple enough for a test double of a runtime to compute."""
    net = Net()
    b, a = net.input("b", [1, 12, 10, 3]), net.input("a", [1, 12, 10, 3])
    twice = net.op("ADD", [a, a])
    return net.output("twice", twice).output("sum", net.op("ADD", [twice, b]))


def large_layer(seed=0):
    """One dense layer, with enough weights for the loaders to use XNNPACK's weight cache."""
    net = Net(seed=seed)
    return net.output("y", net.dense(net.input("x", [1, 1024]), 1100))


def counter():
    """`total` is the sum of every `x` so far."""
    net = Net()
    x = net.input("x", [1, 4])
    state = net.tensor([1, 4], variable=True)
    identity = net.constant(np.eye(4, dtype=np.float32))
    return net.output(
        "total",
        net.op("RNN", [x, identity, identity, net.constant([0.0] * 4), state], asymmetric_quantize_inputs=False),
    )


def every_type(int8):
    """Passes one input of each type through unchanged."""
    net = Net()
    quantized = {"uint8": (0.1, 128), "int16": (0.01, 0)} | ({"int8": (0.1, -5)} if int8 else {})
    inputs = [net.input(dtype, [1, 5], dtype) for dtype in ("float32", "int64", "int32", "uint8", "bool")]
    inputs += [net.input(f"quantized {dtype}", [1, 5], dtype, steps) for dtype, steps in quantized.items()]
    for name, value in zip(list(net.inputs), inputs, strict=True):
        net.output(f"{name} out", net.reshape(value, [5]))
    return net


@contextmanager
def edit_manifest(folder):
    content = json.loads((folder / "manifest.json").read_bytes())
    yield content
    (folder / "manifest.json").write_text(json.dumps(content))


def _specs(details):
    return [
        TensorSpec(
            name=name,
            shape=tensor["shape"].tolist(),
            dtype=np.dtype(tensor["dtype"]).name,
            index=index,
            quantization=Quantization(scale=scale, zero_point=zero_point) if scale else None,
        )
        for index, (name, tensor) in enumerate(details.items())
        for scale, zero_point in [tensor["quantization"]]
    ]


def _interface(model):
    runner = Session(model, SIGNATURE).interpreter.get_signature_runner(SIGNATURE)
    return _specs(runner.get_input_details()), _specs(runner.get_output_details())


class Build:
    """What the stages before `bundle` leave behind. The model is the source, and its variant `fp32`."""

    def __init__(self, root, model, input_range=(0, 1), **source_fields):
        self.root = Path(root)
        self.folder = SourceFolder(self.root / "source")
        self.entry_folder = self.folder.entry_point(SIGNATURE)
        self.folder.root.mkdir(parents=True)
        self.folder.model.write_bytes(model)
        inputs, outputs = _interface(model)
        inputs = [spec.model_copy(update={"range": input_range}) for spec in inputs]
        rows = Rows.write(
            self.entry_folder.evaluation, synthetic_rows(inputs, 4, hints=ModelHints(self.folder.model, inputs))
        )
        session = Session(model, SIGNATURE)
        Rows.write(self.entry_folder.reference, map(session.run, rows))
        fields = {
            "name": "tiny",
            "source_sha256": sha256(self.folder.model),
            "format": "tflite",
            "signature": SIGNATURE,
            "inputs": inputs,
            "outputs": outputs,
            "samples": SampleInfo(kind="real", evaluation_rows=len(rows), calibration_rows=0),
            "half_precision": HalfPrecision(safe=True, detail="small values"),
        }
        self.source = a_source(**{**fields, **source_fields})
        self.variants = {}
        self.add("fp32", model)

    def add(self, name, model, precision="fp32", **fields):
        file = self.root / f"{name}.tflite"
        file.write_bytes(model)
        inputs, outputs = _interface(model)
        return self._add(
            name, file, PASSED, format="tflite", precision=precision, inputs=inputs, outputs=outputs, **fields
        )

    def add_core_ml(self, name="mlmodel", format="mlmodel", accuracy=PASSED):
        """No test here can run the file, so its contents are only a token."""
        file = self.root / f"{name}.{format}"
        content = file / "Data" / "model.mlmodel" if format == "mlpackage" else file
        content.parent.mkdir(parents=True, exist_ok=True)
        content.write_text(f"a Core ML model called {name}")
        inputs, outputs = (
            [spec.model_copy(update={"name": f"{FEATURE_PREFIX}{spec.name}"}) for spec in specs]
            for specs in (self.source.main_entry_point.inputs, self.source.main_entry_point.outputs)
        )
        return self._add(name, file, accuracy, format=format, precision="fp32", inputs=inputs, outputs=outputs)

    def _add(self, name, file, accuracy, **fields):
        artifact = Artifact(
            name=name, status="built", file=file.name, sha256=sha256(file), bytes=size_in_bytes(file), **fields
        )
        self.variants[name] = CheckedVariant(artifact=artifact, path=str(file), accuracy=accuracy)
        return self

    def bundle(self, folder, results=(), warnings=(), **plans):
        selection = Selection(policy="fastest", plans=plans, verdicts=[], warnings=list(warnings))
        check = Check(source=self.source, variants=self.variants)
        return write_bundle(selection, check, list(results), self.folder, folder)

"""Makes a Core ML file from a tiny graph in this process, and compares it with LiteRT's built-in kernels."""

from collections import Counter

import numpy as np

from litepick.records.source import EntryPoint, HalfPrecision, SampleInfo
from litepick.sources.tensor_specs import inputs_of, outputs_of
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.variants.coreml import steps
from litepick.variants.coreml.evaluate import load_runner
from litepick.variants.coreml.library import ct
from litepick.variants.coreml.saved import run_as_source
from litepick.variants.parents import Parent
from tests.support.converting import settings_of
from tests.support.graphs import SIGNATURE

FORMATS = ("mlmodel", "mlpackage")
_SAFE = HalfPrecision(safe=True, detail="")


class Translated:
    """`expected` replaces LiteRT's outputs, for an op that its built-in kernels lack."""

    def __init__(self, model, feed, folder, variant="mlpackage", expected=None):
        self.feed = feed
        self.expected = expected or Session(model, SIGNATURE, xnnpack=False).run(feed)
        graph, settings = read_graph(model), settings_of(variant)
        outputs = outputs_of(graph, SIGNATURE)
        self.entry_point = EntryPoint(
            signature=SIGNATURE,
            inputs=inputs_of(graph, SIGNATURE),
            outputs=[spec.model_copy(update={"shape": list(self.expected[spec.name].shape)}) for spec in outputs],
            samples=SampleInfo(kind="generated", evaluation_rows=1, calibration_rows=0),
            half_precision=_SAFE,
        )
        (folder / "net.tflite").write_bytes(model)
        self.path = folder / f"{variant}.{settings.format}"
        parent = Parent("source", folder / "net.tflite", folder / "none", _SAFE)
        self.saved = steps.save(settings, parent, self.entry_point, self.path)

    @property
    def ops(self):
        """How many of each op or layer the file has, outside its loops."""
        spec = ct.utils.load_spec(str(self.path))
        functions = spec.mlProgram.functions.values()
        blocks = [block for function in functions for block in function.block_specializations.values()]
        layers = [layer.WhichOneof("layer") for layer in spec.neuralNetwork.layers]
        return Counter([*layers, *(op.type for block in blocks for op in block.operations)])

    def check(self, tolerance=2e-5):
        found = run_as_source(load_runner(self.path), self.saved, self.entry_point, self.feed)
        for name, values in self.expected.items():
            assert found[name].dtype == values.dtype
            found_values, expected = found[name].astype(float), values.astype(float)
            np.testing.assert_allclose(found_values, expected, tolerance, tolerance, equal_nan=False, err_msg=name)
        return self

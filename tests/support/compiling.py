"""Runs the compile step on a small model, as `check` does."""

from litepick.bundle.loaders.python.self_check import self_check_miss
from litepick.bundle.loaders.python.tensors import quantize
from litepick.check.compiled import with_compiled_files
from litepick.config.runtime import RuntimeSettings
from litepick.records.check import Check, CheckedVariant
from litepick.records.source import Source
from litepick.variants.compile.simulator import Simulator
from litepick.variants.quantize.describe import describe
from tests.support.entry_points import gate_of
from tests.support.graphs import Net
from tests.support.results import an_accuracy


def check_of(source, **files):
    """Each file is a variant that passed. With none, the source's own is `fp32`."""
    record = Source.read(source.record)
    variants = {
        name: CheckedVariant(
            artifact=describe(name, file, record.main_entry_point), path=str(file), accuracy=an_accuracy()
        )
        for name, file in (files or {"fp32": source.model}).items()
    }
    return Check(source=record, variants=variants)


def compile_for(source, *socs, check=None, simulate_s=30):
    runtime = RuntimeSettings(android="LiteRT 2.3", socs=list(socs), simulate_s=simulate_s)
    return with_compiled_files(check or check_of(source), gate_of(source), runtime, source.root.parent / "compiled")


def self_check_misses(file, signature, artifact):
    """What the loader's self-check makes of the simulator's answers."""
    simulator, inputs = Simulator(file, signature), [spec.model_dump() for spec in artifact.inputs]

    def run(values):
        return simulator.run({spec["name"]: quantize(values[spec["name"]], spec) for spec in inputs})

    return [miss for case in artifact.self_check if (miss := self_check_miss(case.model_dump(), inputs, run))]


def audio_net(dtype="float32", weights=None, kernel=(10, 4), channels=1, stride=2):
    """Two convolutions of the kind that Qualcomm's compiler gets wrong, on one input and with one kernel."""
    net, steps = Net(), None if dtype == "float32" else (0.05, 3)
    x = net.input("x", [1, 20, 10, channels], dtype, steps)
    filters = net.weights([8, *kernel, channels], weights or dtype, (0.01, 50 if dtype == "uint8" else 0))
    options = {"stride_w": stride, "stride_h": stride, "padding": "SAME", "quantization": steps and (0.5, 3)}
    for name in ("first", "second"):
        inputs = [x, filters, net.bias(x, 8)]
        net.output(name, net.op("CONV_2D", inputs, [1, 20 // stride, 10 // stride, 8], name=name, **options))
    return net

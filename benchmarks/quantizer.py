"""int8 against the TensorFlow converter's, calibration against litert-quantizer's, and memory for a large model."""

import resource
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from litert_quantizer import Quantizer, recipe

from benchmarks.line import Line
from benchmarks.timing import side_by_side
from litepick.config.runtime import RuntimeSettings
from litepick.core.worker import Worker
from litepick.records.rows import Array, Rows
from litepick.tflite.graph import Graph, Signature, Subgraph, new_node
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.tensor import NEW, Tensor, constant
from litepick.tflite.writer import save_graph
from litepick.variants.quantize.calibration import calibrate
from litepick.variants.quantize.float16 import float16_variant
from litepick.variants.quantize.float_model import FloatModel, finish
from litepick.variants.quantize.ranges import Ranges
from litepick.variants.quantize.scheme import Float16, Int8
from litepick.variants.quantize.static import StaticQuantizer

_SIGNATURE = "serving_default"
_TIMEOUT_S = 600
_MAX_MEMORY = 6


def run(work: Path, rows: int = 32, rounds: int = 200) -> list[Line]:
    work.mkdir(parents=True, exist_ok=True)
    model, theirs = work / "mobilenet_v2.tflite", work / "mobilenet_v2_converter_int8.tflite"
    # Noise will do: neither latency nor calibration time depends on the values.
    images = np.random.default_rng(0).uniform(-1, 1, [rows, 1, 224, 224, 3]).astype(np.float32)
    with Worker(_TIMEOUT_S) as worker:
        worker.call(_convert_mobilenet, images[:4], model, theirs)
    (name,) = read_graph(model).signatures[_SIGNATURE].inputs
    samples = Rows.write(work / "rows", ({name: image} for image in images))
    return [_calibration(model, samples), _latency(model, theirs, samples, rounds), _memory(work)]


def _calibration(model: Path, rows: Rows) -> Line:
    library = Quantizer(str(model), recipe.static_wi8_ai8())
    theirs, ours = side_by_side(
        3, lambda: library.calibrate({_SIGNATURE: rows}, num_threads=1), partial(_calibrate, model, rows)
    )
    measured = f"{theirs / ours:.1f} times as fast ({ours:.2f} s against {theirs:.2f} s for {len(rows)} rows)"
    return Line("Calibrating MobileNetV2, against litert-quantizer's calibrator", "faster", measured, ours < theirs)


def _latency(model: Path, converted: Path, rows: Rows, rounds: int) -> Line:
    sessions = [Session(path, _SIGNATURE) for path in (_write_int8(model), converted)]
    ours, theirs = side_by_side(rounds, *(partial(session.run, rows[0]) for session in sessions))
    return Line(
        "int8 MobileNetV2 on XNNPACK, against the TensorFlow converter's int8",
        "at most 1.05 times",
        f"{ours / theirs:.2f} times ({ours * 1000:.2f} ms against {theirs * 1000:.2f} ms)",
        ours <= 1.05 * theirs,
    )


def _memory(work: Path) -> Line:
    """One matrix is the worst case, since every temporary copy is then as large as the model."""
    model, width = work / "one_matrix.tflite", 6000
    with Worker(_TIMEOUT_S) as worker:
        worker.call(_write_one_matrix, model, width)
    rows = Rows.write(work / "wide_rows", [{"x": np.ones([1, width], np.float32)}] * 4)
    steps: dict[str, Callable[[Path], object]]
    steps = {"calibration": partial(_calibrate, rows=rows), "int8": _write_int8, "fp16": _write_fp16}
    ratios = {}
    for name, step in steps.items():
        with Worker(_TIMEOUT_S) as worker:
            libraries = worker.call(_peak_bytes)
            worker.call(step, model)
            ratios[name] = (worker.call(_peak_bytes) - libraries) / model.stat().st_size
    return Line(
        f"The quantizer's peak memory above the libraries' own, for a model of {model.stat().st_size / 1e6:.0f} MB",
        f"at most {_MAX_MEMORY} times the model",
        ", ".join(f"{name} {ratio:.1f} times" for name, ratio in ratios.items()),
        max(ratios.values()) <= _MAX_MEMORY,
    )


def _calibrate(model: Path, rows: Rows) -> None:
    calibrate(model, _SIGNATURE, rows, model.with_suffix(".json"))


def _write_int8(source: Path) -> Path:
    model, ranges = FloatModel(source, _SIGNATURE), Ranges.read(source.with_suffix(".json"))
    quantizer = StaticQuantizer(model, ranges, Int8(), RuntimeSettings().oldest)
    save_graph(finish(quantizer.quantize(quantizer.nodes)), path := source.with_suffix(".int8"))
    return path


def _write_fp16(source: Path) -> Path:
    graph, _ = float16_variant(FloatModel(source, _SIGNATURE), Float16())
    save_graph(graph, path := source.with_suffix(".fp16"))
    return path


def _peak_bytes() -> int:
    if sys.platform == "linux":
        # Not ru_maxrss, which Linux carries over from the parent process.
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _convert_mobilenet(images: Array, floats: Path, int8: Path) -> None:
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNetV2(weights=None, input_tensor=keras.Input((224, 224, 3), batch_size=1))
    # With its initial batch-norm statistics the activations fade to nothing.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images[0], training=True)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    floats.write_bytes(converter.convert())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image] for image in images)
    int8.write_bytes(converter.convert())


def _write_one_matrix(path: Path, width: int) -> None:
    random = np.random.default_rng(0)
    weights, bias = (constant(random.standard_normal(shape, np.float32)) for shape in ([width, width], [width]))
    x, y = (Tensor(NEW, name, "float32", (1, width)) for name in "xy")
    subgraph = Subgraph.of([new_node("FULLY_CONNECTED", [x, weights, bias], [y])], [x], [y])
    save_graph(Graph((subgraph,), {_SIGNATURE: Signature(_SIGNATURE, 0, {"x": x}, {"y": y})}), path)

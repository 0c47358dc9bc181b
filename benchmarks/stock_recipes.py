"""The files that the usual tools make of a model, each judged by litepick's own gate."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.corpus import Model
from litepick.accuracy.gate import Gate
from litepick.config.accuracy import AccuracySettings
from litepick.core.errors import LitepickError
from litepick.core.layout import SourceFolder
from litepick.core.worker import Worker
from litepick.records.accuracy import Accuracy
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Array, Row, Rows
from litepick.records.source import EntryPoint, Source
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.writer import graph_bytes

FLOAT, OPTIMIZED, STOCK_DYNAMIC = "float", "Optimize.DEFAULT", "dynamic_wi8_afp32"
# Not static_wi8_ai16: XNNPACK takes none of it, and the plain kernels need seconds for one picture.
_RECIPES = (STOCK_DYNAMIC, "dynamic_wi4_afp32", "weight_only_wi8_afp32")


@dataclass(frozen=True)
class Peer:
    file: Path
    accuracy: Accuracy


def peers_of(model: Model, source: SourceFolder, folder: Path, worker: Worker) -> dict[str, Peer]:
    """All start from the converted float file and get litepick's calibration rows. A tool that fails gives none."""
    record = Source.read(source.record)
    makers: dict[str, Callable[[Path], None]] = {name: partial(by_recipe, name, source) for name in _RECIPES}
    if record.main_entry_point.samples.kind == "real":
        makers |= {"static_wi8_ai8": partial(by_recipe, "static_wi8_ai8", source)}
        makers |= {"the converter's int8": partial(_converters_int8, source)}
    if record.format in ("keras", "saved_model"):
        makers[OPTIMIZED] = partial(_optimize_default, model.path)
    folder.mkdir(parents=True, exist_ok=True)
    peers = {FLOAT: Peer(source.model, worker.call(_judge, source.model, source))}
    for number, (name, make) in enumerate(makers.items()):
        file = folder / f"{number}.tflite"
        try:
            worker.call(make, file)
            peers[name] = Peer(file, worker.call(_judge, file, source))
        except LitepickError as error:
            print(f"{model.name}: {name} gives no file that runs: {str(error)[:200]}", file=sys.stderr)
    return peers


def stock_quantizer(name: str, model: Path) -> Any:
    """Returns litert-quantizer's `Quantizer` with the recipe of that name."""
    from litert_quantizer import Quantizer, recipe

    # The library refuses tensors that share a name, as those that litepick adds for pooling do.
    graph = read_graph(model)
    for number, tensor in enumerate(graph.all_tensors()):
        tensor.name += f";{number}"
    return Quantizer(bytearray(graph_bytes(graph)), getattr(recipe, name)())


def by_recipe(name: str, source: SourceFolder, file: Path) -> None:
    quantizer = stock_quantizer(name, source.model)
    signature = Source.read(source.record).main_entry_point.signature
    rows = {signature: Rows(source.entry_point(signature).calibration)}
    ranges = quantizer.calibrate(rows, num_threads=1) if quantizer.need_calibration else None
    file.write_bytes(quantizer.quantize(ranges).quantized_model)


def _converters_int8(source: SourceFolder, file: Path) -> None:
    """The two steps that `TFLiteConverter` takes after its float conversion, so that they serve any kind of source."""
    from tensorflow.lite.python.convert import mlir_quantize
    from tensorflow.lite.python.optimize.calibrator import Calibrator

    signature = Source.read(source.record).main_entry_point.signature

    def rows() -> Iterator[tuple[str, Row]]:
        return ((signature, row) for row in Rows(source.entry_point(signature).calibration))

    file.write_bytes(mlir_quantize(Calibrator(source.model.read_bytes()).calibrate(rows)))


def _optimize_default(model: Path, file: Path) -> None:
    import keras
    import tensorflow as tf
    import tf_keras

    if model.is_dir():
        converter = tf.lite.TFLiteConverter.from_saved_model(str(model))
    else:
        library = keras if model.suffix == ".keras" else tf_keras
        converter = tf.lite.TFLiteConverter.from_keras_model(library.models.load_model(model, compile=False))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    file.write_bytes(converter.convert())


def _judge(file: Path, source: SourceFolder) -> Accuracy:
    prepared = PreparedSource.read(source)
    entry_point = prepared.source.main_entry_point
    return Gate.read(prepared, entry_point, AccuracySettings()).judge_model(_WithSourceNames(file, entry_point))


class _WithSourceNames:
    """The converter gives a Keras model's inputs and outputs names of its own. Those models have one of each."""

    def __init__(self, file: Path, entry_point: EntryPoint) -> None:
        signatures = read_graph(file).signatures
        signature = signatures.get(entry_point.signature) or next(iter(signatures.values()))
        self._session = Session(file, signature.key)
        self._inputs = _pairs([spec.name for spec in entry_point.inputs], list(signature.inputs))
        self._outputs = _pairs([spec.name for spec in entry_point.outputs], list(signature.outputs))

    def run(self, inputs: Mapping[str, Array], *, keep_state: bool = False) -> Row:
        outputs = self._session.run({theirs: inputs[ours] for ours, theirs in self._inputs}, keep_state=keep_state)
        return {ours: outputs[theirs] for ours, theirs in self._outputs}


def _pairs(ours: list[str], theirs: list[str]) -> list[tuple[str, str]]:
    return list(zip(ours, ours if set(ours) == set(theirs) else theirs, strict=True))
